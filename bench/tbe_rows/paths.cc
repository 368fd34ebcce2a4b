#include "bench/tbe_rows/paths.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <memory>
#include <utility>

#include "bench/harness/row.h"
#include "bench/tbe_rows/rows.h"
#include "lib/wrappers/backend_tensor.h"

namespace recperf::bench {
namespace {

using Ceiling = Path::Ceiling;

// Looks up the ids below `span`, batch by batch, once they have all been seen if `seen` is set.
Path Lookups(PathFixture& fixture, const char* what, int64_t SsdStats::* count, int64_t span,
             bool seen) {
  fixture.Open();
  for (int64_t done = 0; seen && done < span; done += fixture.batch_rows()) {
    fixture.Advance(span);
    fixture.Lookup();
  }
  return {.what = what,
          .prepare = [&fixture, span] { fixture.Advance(span); },
          .work = [&fixture] { fixture.Lookup(); },
          .count = count,
          .rows = fixture.batch_rows(),
          .ceiling = Ceiling::kInMemory};
}

Path CacheHit(PathFixture& fixture) {
  fixture.ssd().cache_rows = fixture.rows() / 2;
  fixture.UseNewStore();
  return Lookups(fixture, "a lookup of cached rows", &SsdStats::cache_hits, fixture.rows() / 2,
                 true);
}

Path HostTierHit(PathFixture& fixture) {
  fixture.ssd().host_tier_rows = fixture.rows() / 2;
  fixture.UseFilledStore();
  return Lookups(fixture, "a lookup of rows in the host tier", &SsdStats::host_tier_hits,
                 fixture.rows() / 4, true);
}

Path SsdRead(PathFixture& fixture) {
  fixture.UseFilledStore();
  Path path =
      Lookups(fixture, "a lookup of rows on disk", &SsdStats::store_reads, fixture.rows(), false);
  path.ceiling = Ceiling::kRawReads;
  return path;
}

// Rows that were only looked up are never stored, so each visit is a first one.
Path FirstTouch(PathFixture& fixture) {
  fixture.UseNewStore();
  return Lookups(fixture, "a lookup of rows that were never written", &SsdStats::first_touches,
                 fixture.rows(), false);
}

// `write` follows a training step that has made all cached rows dirty.
Path Writes(PathFixture& fixture, const char* what, std::function<void()> write) {
  fixture.UseNewStore();
  fixture.Open();
  return {.what = what,
          .prepare =
              [&fixture] {
                fixture.Advance(fixture.rows() / 2);
                fixture.Train();
                fixture.tbe().Drain();
              },
          .work =
              [&fixture, write = std::move(write)] {
                write();
                fixture.tbe().Drain();
              },
          .count = &SsdStats::store_writes,
          .rows = fixture.batch_rows(),
          .ceiling = Ceiling::kRawWrites};
}

Path DirtyEviction(PathFixture& fixture) {
  Path path = Writes(fixture, "a lookup of unwritten rows that evicts as many dirty ones",
                     [&fixture] { fixture.Lookup(); });
  path.prepare = [&fixture, make_dirty = std::move(path.prepare)] {
    make_dirty();
    fixture.Shift(fixture.rows() / 2);
  };
  return path;
}

Path Flush(PathFixture& fixture) {
  return Writes(fixture, "a flush of dirty rows to the store",
                [&fixture] { fixture.tbe().Flush(); });
}

Path Checkpoint(PathFixture& fixture) {
  Path path =
      Writes(fixture, "a checkpoint of dirty rows", [&fixture] { fixture.tbe().Checkpoint(); });
  path.check = [&fixture] { fixture.Open(); };
  return path;
}

// A window of rows that moves through the table.
struct Window {
  explicit Window(PathFixture& fixture) : length(fixture.batch_rows()), rows(fixture.rows()) {}
  void Move() { start = (start + length) % rows; }
  at::Tensor Ids() const { return at::arange(start, start + length); }

  int64_t start = 0;
  int64_t length;
  int64_t rows;
  at::Tensor values;
};

Path BackendRead(PathFixture& fixture) {
  fixture.UseFilledStore();
  fixture.Open();
  const auto window = std::make_shared<Window>(fixture);
  return {.what = "a range of weights read from a snapshot, through a backend tensor",
          .prepare = [window] { window->Move(); },
          .work =
              [window, view = fixture.tbe().TableViews(View::kSnapshot)[0].weights] {
                window->values = view.Read(window->start, window->length);
              },
          .rows = window->length,
          .check =
              [&fixture, window] {
                Require(window->values.equal(fixture.dense().Weights(0, window->Ids())),
                        "the weights differ from the dense TBE's");
              }};
}

Path BackendWrite(PathFixture& fixture) {
  fixture.UseFilledStore();
  fixture.Open();
  const auto window = std::make_shared<Window>(fixture);
  window->values = at::randn({window->length, fixture.dense().config().tables[0].dim});
  return {.what = "a range of weights written through a backend tensor, keeping their state",
          .prepare = [window] { window->Move(); },
          .work =
              [&fixture, window, view = fixture.tbe().TableViews()[0].weights] {
                view.Write(window->start, window->values);
                fixture.tbe().Flush();
                fixture.tbe().Drain();
              },
          .rows = window->length,
          .check =
              [&fixture, window] {
                Require(fixture.tbe().Weights(0, window->Ids()).equal(window->values),
                        "the weights are not those that were written");
              },
          .ceiling = Ceiling::kRawWrites};
}

// From an empty folder to the end of the first step.
Path Initialization(PathFixture& fixture, bool bulk) {
  return {.what = bulk ? "a new store, all its rows written, and the first step"
                       : "a new store and the first step",
          .prepare =
              [&fixture] {
                fixture.UseNewStore();
                fixture.Advance(fixture.rows());
              },
          .work =
              [&fixture, bulk] {
                fixture.Open();
                if (bulk) fixture.tbe().InitializeAllRows();
                fixture.Train();
                fixture.tbe().Drain();
              },
          .rows = bulk ? fixture.rows() : fixture.batch_rows(),
          .check =
              [&fixture, bulk] {
                Require(fixture.stats().first_touches == (bulk ? 0 : fixture.batch_rows()),
                        "rows were not made when they should have been");
              },
          .ceiling = bulk ? Ceiling::kRawWrites : Ceiling::kNone};
}

using NamedPath = std::pair<std::string_view, Path (*)(PathFixture&)>;
constexpr NamedPath kPaths[] = {
    {"cache_hit", CacheHit},
    {"host_tier_hit", HostTierHit},
    {"ssd_read", SsdRead},
    {"first_touch", FirstTouch},
    {"dirty_eviction", DirtyEviction},
    {"flush", Flush},
    {"checkpoint", Checkpoint},
    {"backend_read", BackendRead},
    {"backend_write", BackendWrite},
    {"lazy_init", [](PathFixture& fixture) { return Initialization(fixture, /*bulk=*/false); }},
    {"bulk_init", [](PathFixture& fixture) { return Initialization(fixture, /*bulk=*/true); }},
};

}  // namespace

std::vector<std::string> PathNames() {
  std::vector<std::string> names;
  for (const auto& [name, make] : kPaths) names.emplace_back(name);
  return names;
}

Path MakePath(const std::string& name, PathFixture& fixture) {
  // Unless the path needs more, the cache holds one batch, and the next evicts all of it.
  fixture.ssd().cache_rows = fixture.batch_rows();
  fixture.ssd().cache_policy = CachePolicy::kLru;
  return std::ranges::find(kPaths, name, &NamedPath::first)->second(fixture);
}

}  // namespace recperf::bench
