#include "tools/profiling/range_tree.h"

#include <algorithm>
#include <array>
#include <optional>
#include <span>
#include <stdexcept>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "lib/core/text.h"
#include "tools/report_page/units.h"

namespace recperf::profiling {
namespace {

// Event types: 39 names a thread, 59 is a push-pop range, 75 creates a domain. Names sort first,
// because a thread may be named before the capture starts, or after its first range.
constexpr char kHostEvents[] = R"(
SELECT 'thread' AS kind, -(1 << 62) AS start, 0 AS finish, globalTid, NULL, coalesce(text, value)
  FROM NVTX_EVENTS LEFT JOIN StringIds ON id = textId WHERE eventType = 39
UNION ALL
SELECT 'range', start, "end", globalTid, int64Value, replace(coalesce(text, value), char(10), ' ')
  FROM NVTX_EVENTS LEFT JOIN StringIds ON id = textId
  WHERE eventType = 59 AND "end" IS NOT NULL)";
constexpr char kInOurDomain[] = R"( AND domainId IN (
    SELECT domainId FROM NVTX_EVENTS LEFT JOIN StringIds ON id = textId
    WHERE eventType = 75 AND coalesce(text, value) = 'recperf'))";

// GPU work stands at the call that launched it, with its time on the GPU as payload. The low 24
// bits of a global id are the thread.
constexpr char kGpuEvents[] = R"(
UNION ALL
SELECT 'gpu', min(api.start), min(api.start), api.globalTid, op.ns, ''
  FROM (SELECT correlationId, globalPid, sum("end" - start) AS ns FROM (
          SELECT start, "end", correlationId, globalPid FROM CUPTI_ACTIVITY_KIND_KERNEL UNION ALL
          SELECT start, "end", correlationId, globalPid FROM CUPTI_ACTIVITY_KIND_MEMCPY UNION ALL
          SELECT start, "end", correlationId, globalPid FROM CUPTI_ACTIVITY_KIND_MEMSET)
        GROUP BY correlationId, globalPid) AS op
  JOIN CUPTI_ACTIVITY_KIND_RUNTIME AS api
    ON api.correlationId = op.correlationId AND api.globalTid >> 24 = op.globalPid >> 24
  GROUP BY op.correlationId, op.globalPid)";

struct Event {
  std::string_view kind;
  int64_t start = 0;
  int64_t end = 0;
  int64_t thread = 0;
  std::optional<int64_t> payload;
  std::string name;
};

Event Parse(const std::string& line) {
  const auto bad = [&] { return std::runtime_error("unexpected event: " + line.substr(0, 200)); };
  std::array<std::string_view, 5> cells;
  std::string_view rest = line;
  for (std::string_view& cell : cells) {
    const size_t tab = rest.find('\t');
    if (tab == std::string_view::npos) throw bad();
    cell = rest.substr(0, tab);
    rest.remove_prefix(tab + 1);
  }
  const auto number = [&](std::string_view cell) {
    if (const auto value = ParseNumber<int64_t>(cell)) return *value;
    throw bad();
  };
  return {cells[0],
          number(cells[1]),
          number(cells[2]),
          number(cells[3]),
          cells[4].empty() ? std::nullopt : std::optional(number(cells[4])),
          std::string(rest)};
}

// Takes events in the order of their starts, outer ranges first.
class Builder {
 public:
  void Add(const Event& event) {
    Thread& thread = threads_[event.thread];
    while (!thread.open.empty() && thread.open.back().end <= event.start) thread.open.pop_back();
    if (event.kind == "thread") {
      thread.name = event.name;
    } else if (event.kind == "gpu") {
      for (const Open& range : thread.open) range.node->gpu_ns += event.payload.value_or(0);
    } else if (StartsRange(event) && event.name == "timed") {
      caller_ = event.thread;
      tree_[kBetweenSlices].caller.ns += event.end - event.start;
    } else {
      RangeNode& node = NodeOf(event, thread);
      ++node.calls;
      node.ns += event.end - event.start;
      node.payloads += event.payload ? 1 : 0;
      node.payload_sum += static_cast<double>(event.payload.value_or(0));
      thread.open.push_back({&node, event.end});
    }
  }

  RangeTree Finish() { return std::move(tree_); }

 private:
  struct Open {
    RangeNode* node;
    int64_t end;
  };
  struct Thread {
    std::string name = "unnamed threads";
    std::vector<Open> open;
  };

  // Returns whether the report is a benchmark's, which its first range tells.
  bool StartsRange(const Event& event) {
    if (!of_benchmark_) of_benchmark_ = event.name == "timed";
    return *of_benchmark_;
  }

  // A global id has 24 bits each for the process and the thread.
  RangeNode& NodeInProcess(const Event& event, const Thread& thread) {
    constexpr int64_t kIds = 1 << 24;
    const int64_t process = event.thread / kIds % kIds;
    SideRanges& ranges = tree_[StrFormat("process {}", process)];
    const int64_t first = first_starts_.try_emplace(process, event.start).first->second;
    ranges.caller.calls = 1;
    ranges.caller.ns = std::max(ranges.caller.ns, event.end - first);
    return (event.thread % kIds == process ? ranges.caller : ranges.workers[thread.name])
        .children[event.name];
  }

  RangeNode& NodeOf(const Event& event, const Thread& thread) {
    // A deeper tree would overflow the stack when it is printed.
    constexpr size_t kMostDepth = 64;
    if (!thread.open.empty())
      return thread.open[std::min(thread.open.size(), kMostDepth) - 1].node->children[event.name];
    if (!*of_benchmark_) return NodeInProcess(event, thread);
    if (event.name == "ours" || event.name == "baseline" || event.name == "ceiling") {
      slice_ = &tree_[event.name];
      slice_end_ = event.end;
      tree_[kBetweenSlices].caller.ns -= event.end - event.start;
      return slice_->caller;
    }
    // A slice drains its background work, so the slice under way is the one that asked for it.
    SideRanges& side =
        slice_ != nullptr && event.start < slice_end_ ? *slice_ : tree_[kBetweenSlices];
    return (event.thread == caller_ ? side.caller : side.workers[thread.name]).children[event.name];
  }

  RangeTree tree_;
  std::unordered_map<int64_t, Thread> threads_;
  std::optional<bool> of_benchmark_;
  std::unordered_map<int64_t, int64_t> first_starts_;  // by process
  std::optional<int64_t> caller_;
  SideRanges* slice_ = nullptr;
  int64_t slice_end_ = 0;
};

using Cells = std::vector<std::string>;

size_t Width(const std::string& text) {
  return std::ranges::count_if(text, [](unsigned char byte) { return (byte & 0xc0) != 0x80; });
}

class Table {
 public:
  // Only a benchmark has iterations. Otherwise times are for one call of the range.
  Table(bool with_gpu, bool of_benchmark) : with_gpu_(with_gpu), of_benchmark_(of_benchmark) {
    const std::string per = of_benchmark ? "per iteration" : "per call";
    Add({"range", per, "share", "self", "calls", "total", "payload"}, "GPU " + per);
  }

  void AddSide(const std::string& name, const SideRanges& side) {
    side_ = &side.caller;
    AddNode(name, side.caller, 0);
    for (const auto& [thread, root] : side.workers) {
      lines_.push_back({"  on " + Printable(thread) + ":"});
      AddChildren(root, 2);
    }
  }

  std::string Text() const {
    std::vector<size_t> widths(lines_[0].size());
    for (const Cells& cells : lines_) {
      for (size_t i = 0; i < cells.size(); ++i) widths[i] = std::max(widths[i], Width(cells[i]));
    }
    std::string text;
    for (const Cells& cells : lines_) {
      for (size_t i = 0; i < cells.size(); ++i) {
        const std::string padding(widths[i] - Width(cells[i]), ' ');
        text += i == 0 ? cells[i] + padding : "  " + padding + cells[i];
      }
      text.erase(text.find_last_not_of(' ') + 1);
      text += '\n';
    }
    return text;
  }

 private:
  void Add(Cells cells, const std::string& gpu) {
    if (with_gpu_) cells.insert(cells.begin() + 1, gpu);
    lines_.push_back(std::move(cells));
  }

  std::string PerIteration(int64_t ns, const RangeNode& node) const {
    const double count = of_benchmark_ ? side_->payload_sum : static_cast<double>(node.calls);
    return count > 0 ? report::Duration(static_cast<double>(ns) / count) : "";
  }

  std::string Share(int64_t ns) const {
    if (side_->calls == 0 || side_->ns <= 0) return "";
    return StrFormat("{:.1f}%", 100 * static_cast<double>(ns) / static_cast<double>(side_->ns));
  }

  void AddNode(const std::string& name, const RangeNode& node, size_t depth) {
    int64_t self = node.ns;
    for (const auto& [child_name, child] : node.children) self -= child.ns;
    const auto payloads = static_cast<double>(node.payloads);
    Add({std::string(2 * depth, ' ') + Printable(name), PerIteration(node.ns, node), Share(node.ns),
         Share(self), node.calls > 0 ? std::to_string(node.calls) : "",
         report::Duration(static_cast<double>(node.ns)),
         payloads > 0 ? StrFormat("{:.0f}", node.payload_sum / payloads) : ""},
        node.gpu_ns > 0 ? PerIteration(node.gpu_ns, node) : "");
    AddChildren(node, depth + 1);
  }

  void AddChildren(const RangeNode& parent, size_t depth) {
    std::vector<const std::pair<const std::string, RangeNode>*> children;
    children.reserve(parent.children.size());
    for (const auto& child : parent.children) children.push_back(&child);
    std::ranges::stable_sort(children, {}, [](const auto* child) { return -child->second.ns; });
    // A program may name each step's range anew.
    constexpr size_t kMostShown = 40;
    for (const auto* child : std::span(children).first(std::min(children.size(), kMostShown)))
      AddNode(child->first, child->second, depth);
    if (children.size() > kMostShown)
      lines_.push_back({StrFormat("{}and {} shorter ranges", std::string(2 * depth, ' '),
                                  children.size() - kMostShown)});
  }

  const bool with_gpu_;
  const bool of_benchmark_;
  const RangeNode* side_ = nullptr;
  std::vector<Cells> lines_;
};

}  // namespace

std::string EventQuery(bool with_gpu, Domains domains) {
  return StrFormat("{}{}{}\nORDER BY start, finish DESC", kHostEvents,
                   domains == Domains::kOurs ? kInOurDomain : "", with_gpu ? kGpuEvents : "");
}

RangeTree ReadRangeTree(std::istream& events) {
  Builder builder;
  for (std::string line; std::getline(events, line);) builder.Add(Parse(line));
  return builder.Finish();
}

bool HasGpuWork(const RangeTree& tree) {
  const auto launches = [](const RangeNode& root) {
    return std::ranges::any_of(root.children,
                               [](const auto& child) { return child.second.gpu_ns > 0; });
  };
  return std::ranges::any_of(tree, [&](const auto& side) {
    return launches(side.second.caller) ||
           std::ranges::any_of(side.second.workers,
                               [&](const auto& worker) { return launches(worker.second); });
  });
}

std::string RenderRangeTable(const RangeTree& tree, bool with_gpu) {
  const bool of_benchmark = tree.contains(kBetweenSlices);
  Table table(with_gpu, of_benchmark);
  if (!of_benchmark) {
    for (const auto& [process, ranges] : tree) table.AddSide(process, ranges);
    return table.Text();
  }
  for (const char* name : {"ours", "baseline", "ceiling", kBetweenSlices}) {
    if (const auto side = tree.find(name); side != tree.end()) table.AddSide(name, side->second);
  }
  return table.Text();
}

}  // namespace recperf::profiling
