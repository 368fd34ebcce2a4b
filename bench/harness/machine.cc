#include "bench/harness/machine.h"

#include <sched.h>

#include <algorithm>
#include <fstream>
#include <limits>
#include <set>
#include <sstream>

#include "bench/harness/row.h"
#include "lib/core/text.h"

namespace recperf::bench {
namespace {

namespace fs = std::filesystem;

std::string Trimmed(const std::string& text) {
  const size_t first = text.find_first_not_of(" \t");
  if (first == std::string::npos) return "";
  return text.substr(first, text.find_last_not_of(" \t") - first + 1);
}

// What follows `key`, and a colon if there is one, on the first line that starts with it.
std::string Field(const fs::path& file, const std::string& key = "") {
  std::ifstream in(file);
  for (std::string line; std::getline(in, line);) {
    if (!line.starts_with(key)) continue;
    const std::string rest = Trimmed(line.substr(key.size()));
    return rest.starts_with(':') ? Trimmed(rest.substr(1)) : rest;
  }
  return "";
}

int64_t NumberOr(const std::string& text, int64_t otherwise) {
  int64_t number = 0;
  return std::istringstream(text) >> number ? number : otherwise;
}

std::vector<fs::path> Entries(const fs::path& folder) {
  std::error_code missing;
  std::vector<fs::path> entries(fs::directory_iterator(folder, missing), {});
  std::ranges::sort(entries);
  return entries;
}

// mountinfo writes a space in a path as \040.
std::string Unescaped(std::string text) {
  for (size_t at = text.find('\\'); at != std::string::npos && at + 3 < text.size();
       at = text.find('\\', at + 1)) {
    text.replace(at, 4, 1, static_cast<char>(std::stoi(text.substr(at + 1, 3), nullptr, 8)));
  }
  return text;
}

std::string WarningFor(const std::string& type) {
  static const std::set<std::string> kInMemory{"tmpfs", "ramfs", "devtmpfs"};
  static const std::set<std::string> kOnNetwork{"nfs",  "nfs4",   "cifs",   "smb3",
                                                "ceph", "lustre", "gpfs",   "9p",
                                                "afs",  "beegfs", "wekafs", "virtiofs"};
  if (kInMemory.contains(type)) return type + " is memory, so the store benchmarks reach no disk";
  if (kOnNetwork.contains(type))
    return type + " is network storage, so the store benchmarks time the network";
  if (type.starts_with("fuse")) return type + " is served by a program and may be network storage";
  return "";
}

}  // namespace

int64_t NumberInFile(const fs::path& file, const std::string& key) {
  return NumberOr(Field(file, key), 0);
}

std::string CpuModel(const fs::path& root) {
  const std::string model = Field(root / "proc/cpuinfo", "model name");
  return model.empty() ? "unknown" : model;
}

std::string NumaNodes() {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return "unknown";
  std::set<std::string> nodes;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (!CPU_ISSET(cpu, &allowed)) continue;
    for (const fs::path& entry : Entries(StrFormat("/sys/devices/system/cpu/cpu{}", cpu))) {
      const std::string name = entry.filename();
      if (name.starts_with("node")) nodes.insert(name.substr(4));
    }
  }
  std::string list;
  for (const std::string& node : nodes) list += (list.empty() ? "" : ",") + node;
  return list.empty() ? "unknown" : list;
}

std::vector<std::string> InstalledGpus(const fs::path& root) {
  std::vector<std::string> models;
  for (const fs::path& gpu : Entries(root / "proc/driver/nvidia/gpus")) {
    models.push_back(Field(gpu / "information", "Model"));
  }
  // Containers often get the device without the driver's folder.
  if (models.empty() && fs::exists(root / "dev/nvidiactl")) models.emplace_back("an NVIDIA GPU");
  return models;
}

int64_t AvailableMemory(const fs::path& root) {
  constexpr int64_t kUnknown = std::numeric_limits<int64_t>::max() / 1024;
  int64_t bytes = 1024 * NumberOr(Field(root / "proc/meminfo", "MemAvailable"), kUnknown);
  // Each cgroup up to the top may have a limit. Page cache does not count: it gives way.
  fs::path group = fs::path(Field(root / "proc/self/cgroup", "0:")).relative_path();
  for (;; group = group.parent_path()) {
    const fs::path folder = root / "sys/fs/cgroup" / group;
    bytes = std::min(bytes, NumberOr(Field(folder / "memory.max"), kUnknown) -
                                NumberOr(Field(folder / "memory.stat", "anon "), 0));
    if (group.empty()) return bytes;
  }
}

void RequireMemory(int64_t bytes) {
  const int64_t available = AvailableMemory();
  if (bytes <= available) return;
  throw SkipRow(
      StrFormat("needs {} MiB of memory; {} MiB are available", bytes >> 20, available >> 20));
}

Disk DiskBehind(const fs::path& path, const fs::path& root) {
  Disk disk;
  std::string number;
  size_t longest = 0;
  std::ifstream mounts(root / "proc/self/mountinfo");
  for (std::string line; std::getline(mounts, line);) {
    std::istringstream fields(line);
    std::string ignored;
    std::string major_minor;
    std::string point;
    fields >> ignored >> ignored >> major_minor >> ignored >> point;
    const fs::path mount = Unescaped(point);
    const bool holds = std::ranges::mismatch(mount, path).in1 == mount.end();
    // Of two mounts at one point, the later hides the earlier.
    if (!holds || point.size() < longest) continue;
    longest = point.size();
    number = major_minor;
    while (fields >> ignored && ignored != "-") continue;
    fields >> disk.file_system >> disk.device;
  }
  disk.warning = WarningFor(disk.file_system);
  // Any other source names a server or a user's folder, which result files should not carry.
  disk.device = disk.device.starts_with("/dev/") ? disk.device.substr(5) : disk.file_system;

  // A partition's model is that of its parent.
  const fs::path block = root / "sys/dev/block" / number;
  std::string model = Field(block / "device/model");
  if (model.empty()) model = Field(block / "../device/model");
  if (!model.empty()) disk.device += " (" + model + ")";
  if (disk.warning.empty() && (model.find("Elastic Block Store") != std::string::npos ||
                               model.find("PersistentDisk") != std::string::npos ||
                               disk.device.starts_with("nbd") || disk.device.starts_with("rbd"))) {
    disk.warning = disk.device + " is network storage, so the store benchmarks time the network";
  }
  return disk;
}

}  // namespace recperf::bench
