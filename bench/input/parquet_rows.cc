#include "bench/input/parquet_rows.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <fstream>
#include <optional>
#include <system_error>

#include "bench/input/json_lines.h"
#include "lib/core/error.h"
#include "lib/core/text.h"
#include "lib/support/process/child.h"

namespace recperf::bench {
namespace {

namespace fs = std::filesystem;

class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {
    if (number < 0) throw std::system_error(errno, std::generic_category(), "reading Parquet");
  }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() { close(number_); }

  int number() const { return number_; }
  fs::path path() const { return StrFormat("/proc/self/fd/{}", number_); }

 private:
  const int number_;
};

class ParquetRows final : public LogRows {
 public:
  ParquetRows(const char* python, const fs::path& path, std::vector<std::string>& notes)
      : command_{python, "-m", "recperf.parquet", path}, notes_(notes) {
    Start({});
    layout_ = rows_->layout();
    std::ifstream said(messages_.path());
    for (std::string line; std::getline(said, line);) notes.push_back(Printable(line));
  }

  const LogLayout& layout() const override { return layout_; }
  bool Next() override {
    if (Blaming([this] { return rows_->Next(); })) return true;
    EndChild(process::After(3600));
    return false;
  }

  // The first child gave all columns of the first rows. This one decodes only what is needed.
  void KeepOnly(const std::vector<size_t>& columns) override {
    Cells names;
    for (const size_t column : columns) names.push_back(layout_.names[column]);
    Start(names);
    Next();
  }

  std::span<const std::string_view> CellsOf(size_t column) const override {
    return rows_->CellsOf(column);
  }
  int64_t line() const override { return rows_->line(); }

 private:
  void Start(const Cells& names) {
    int ends[2] = {-1, -1};
    const Descriptor from_child(pipe2(ends, O_CLOEXEC) == 0 ? ends[0] : -1);
    std::optional<Descriptor> to_us(ends[1]);
    process::Command command{.arguments = command_,
                             .out = to_us->path(),
                             .err = messages_.path(),
                             .inherited = to_us->number()};
    command.arguments.insert(command.arguments.end(), names.begin(), names.end());
    child_.emplace(command);
    ByteStream bytes(from_child.path());
    to_us.reset();
    rows_ = Blaming([&] { return OpenJsonLines(std::move(bytes), notes_, layout_.names); });
  }

  void EndChild(process::Deadline deadline) {
    const std::optional<process::Exit> exit = child_->Wait(deadline);
    if (!exit || exit->Ok()) return;
    const std::string said = process::LastOutput(messages_.path());
    throw InputError(said.empty() ? "its reader " + exit->Describe() : said);
  }

  // A child that fails leaves broken lines or none, but its own message names the cause.
  template <class Read>
  auto Blaming(const Read& read) -> decltype(read()) {
    try {
      return read();
    } catch (const InputError&) {
      EndChild(process::After(2));
      throw;
    }
  }

  const std::vector<std::string> command_;
  std::vector<std::string>& notes_;
  const Descriptor messages_{memfd_create("messages", MFD_CLOEXEC)};
  std::optional<process::Child> child_;
  std::unique_ptr<LogRows> rows_;
  LogLayout layout_;
};

}  // namespace

std::unique_ptr<LogRows> OpenParquet(const fs::path& path, const std::vector<std::string>& flags,
                                     std::vector<std::string>& notes) {
  if (const char* python = std::getenv("RECPERF_PYTHON"))
    return std::make_unique<ParquetRows>(python, path, notes);
  const fs::path named = path.has_filename() ? path : path.parent_path();
  std::vector<std::string> command{"recperf", "trace", named};
  command.insert(command.end(), flags.begin(), flags.end());
  command.insert(command.end(), {"--output", fs::path(named).replace_extension(".trace")});
  throw InputError(StrFormat(
      "it is {}, which only the Python package reads, with its extra `parquet`. This converts it "
      "to a trace: {}",
      fs::is_directory(path) ? "a folder. It may hold Parquet" : "Parquet",
      Printable(process::ShellText(command))));
}

}  // namespace recperf::bench
