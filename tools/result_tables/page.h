// Fills the tables of a Markdown page from result files, and leaves its prose alone.
//
// A table stands between a line `<!-- table: KIND ARGUMENTS -->` and a line `<!-- end -->`:
//
//   runs MACHINE               the files of results/MACHINE, which all other tables draw on
//   rows REGEX [COUNTER...]    each benchmark that matches and that no earlier `rows` has
//   means REGEX                the geometric mean speedup of each group of benchmarks that match
//   rest                       the benchmarks that no other table accounts for
//
// A page has one `runs` and one `rest`, so no benchmark can be left out.

#pragma once

#include <filesystem>
#include <string>

#include "tools/result_tables/targets.h"

namespace recperf::result_tables {

// `results` holds a folder for each machine. A `machine` that is not empty replaces the page's.
// Throws InputError for a bad marker or an unusable file.
std::string FillPage(const std::string& page, const std::filesystem::path& results,
                     const std::string& machine, const Targets& targets);

}  // namespace recperf::result_tables
