#include "bench/harness/serve.h"

#include <fcntl.h>
#include <link.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <optional>

#include "bench/harness/describe.h"
#include "bench/harness/libtorch.h"
#include "bench/harness/pairing.h"
#include "bench/harness/protocol.h"
#include "bench/harness/ranges.h"
#include "lib/core/text.h"

namespace recperf::bench {
namespace {

using lockstep::Message;

// The programs that benchmarks start must not take the socket for theirs.
std::optional<int> TakeSocket() {
  const char* variable = std::getenv(lockstep::kSocketVariable);
  if (variable == nullptr) return std::nullopt;
  const int socket = ParseNumber<int>(variable).value_or(-1);
  unsetenv(lockstep::kSocketVariable);
  if (fcntl(socket, F_SETFD, FD_CLOEXEC) != 0) return std::nullopt;
  return socket;
}

// The file that the loader really chose.
std::string LoadedPath(std::string library) {
  const auto visit = [](dl_phdr_info* info, size_t /*size*/, void* data) {
    std::string& name = *static_cast<std::string*>(data);
    if (std::filesystem::path(info->dlpi_name).filename() != name) return 0;
    std::error_code error;
    name = std::filesystem::canonical(info->dlpi_name, error);
    return 1;
  };
  return dl_iterate_phdr(visit, &library) != 0 ? library : "";
}

std::string FullName(const RowSpec& spec) { return spec.name + "/manual_time"; }

class Server {
 public:
  Server(const RowList& rows, const Options& options) : rows_(rows), options_(options) {}

  void Greet(const lockstep::Channel& channel) const {
    Description description = DescribeRun(options_);
    channel.Send({"recperf",
                  {{"version", std::string(lockstep::kProtocolVersion)},
                   {"build_mode", description.context["build_mode"]},
                   {"libtorch_version", description.context["libtorch_version"]},
                   {"librecperf", LoadedPath("librecperf.so")},
                   {"libtorch", LoadedPath("libtorch_cpu.so")},
                   {"ranges", "1"}}});
    for (const RowSpec& spec : rows_) channel.Send({"row", {{"name", FullName(spec)}}});
    channel.Send({"ready"});
  }

  Message Answer(const Message& request) {
    try {
      if (request.kind == "open") return Open(request);
      if (request.kind == "run") return Run(request);
      if (request.kind == "pin") {
        Require(pin_.emplace(static_cast<int>(request.Count("cpu"))).Pinned(),
                "cannot move to CPU " + request.Text("cpu"));
      } else {
        Require(request.kind == "close", "unknown request " + request.kind);
        Close();
      }
      return {"ok"};
    } catch (const SkipRow& reason) {
      return {"skipped", {{"reason", reason.what()}}};
    } catch (const std::exception& error) {
      return {"failed", {{"reason", MessageOf(error)}}};
    }
  }

 private:
  void Close() {
    pin_.reset();
    row_.reset();
  }

  Message Open(const Message& request) {
    Close();
    const auto spec = std::ranges::find(rows_, request.Text("name"), FullName);
    Require(spec != rows_.end(), "there is no such benchmark");
    row_ = OpenRow(*spec, options_);
    Message opened{"opened"};
    if (request.Count("count") > 0) {
      for (const auto& [name, value] : row_->Count()) opened.Set(name, value);
    }
    const RowInfo info = row_->Info();
    return opened.Set("threads", static_cast<double>(spec->threads))
        .Set("block", static_cast<double>(info.block))
        .Set("baseline", options_.baselines && !info.baseline.empty() ? 1 : 0);
  }

  Message Run(const Message& request) {
    Require(row_ != nullptr && request.Count("n") > 0, "run needs an open benchmark and a count");
    const Side side = request.Text("side") == "baseline" ? Side::kBaseline : Side::kOurs;
    if (const int64_t warm = request.Count("warm"); warm > 0) TimeSlice(*row_, side, warm);
    const bool records = request.Count("ranges") > 0;
    if (records) internal::StartRecordingRanges();
    Message time{"time"};
    time.Set("seconds", TimeSlice(*row_, side, request.Count("n")));
    if (!records) return time;
    size_t count = 0;
    for (const auto& [range, seconds] : SelfSeconds(internal::StopRecordingRanges())) {
      if (count == lockstep::kMostRanges) break;
      time.fields[StrFormat("range{}", count)] = range;
      time.Set(StrFormat("self{}", count++), seconds);
    }
    return time;
  }

  const RowList& rows_;
  const Options& options_;
  std::unique_ptr<Row> row_;
  std::optional<lockstep::ScopedPin> pin_;
};

}  // namespace

bool ServeIfAsked(const RowList& rows, const Options& options) {
  const std::optional<int> socket = TakeSocket();
  if (!socket) return false;
  lockstep::Channel channel(*socket);
  Server server(rows, options);
  server.Greet(channel);
  while (channel.Fill()) {
    while (const std::optional<Message> request = channel.Take())
      channel.Send(server.Answer(*request));
  }
  return true;
}

}  // namespace recperf::bench
