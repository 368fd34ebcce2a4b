#include "tools/report_page/page.h"

#include <strings.h>

#include <algorithm>
#include <set>

#include "lib/core/error.h"
#include "lib/core/text.h"
#include "lib/support/user_files.h"
#include "tools/gate/compare/compare.h"
#include "tools/gate/verdict/row_rules.h"
#include "tools/report_page/sections.h"
#include "tools/report_page/style_sheet.h"

namespace recperf::report {
namespace {

using results::ResultFile;

class Outline {
 public:
  void Add(const std::string& title, const Html& content) {
    if (content.empty()) return;
    ++sections_;
    links_.Add(R"(<a href="#s{}">{}</a>)", sections_, title);
    body_.Add("<section id=\"s{}\"><h2>{}</h2>\n{}</section>\n", sections_, title, content);
  }

  std::string Document(const std::string& title, const Html& notices) const {
    // The policy makes the browser, too, refuse any script or download.
    return Html::Format(R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{0}</title>
<style>{1}</style></head>
<body><header><h1>{0}</h1><nav>{2}</nav></header>
{3}{4}</body></html>
)",
                        title, Html::Trusted(kStyleSheet), links_, notices, body_)
        .markup();
  }

 private:
  int sections_ = 0;
  Html links_;
  Html body_;
};

void ApplyFilter(Request& request) {
  const verdict::RowFilter filter(request.filter);
  bool any = false;
  const auto apply = [&](std::vector<ResultFile>& files) {
    for (ResultFile& file : files) {
      std::erase_if(file.rows, [&](const results::Row& row) { return !filter.Keeps(row.name); });
      any |= !file.rows.empty();
    }
  };
  std::ranges::for_each(request.inputs, apply);
  apply(request.history);
  // A verdict stands for all its benchmarks, so none of them is hidden.
  any |= !request.verdicts.empty();
  if (!any) throw InputError(StrFormat("the filter '{}' matches no benchmark", request.filter));
}

// The results themselves are part of the history, once.
std::vector<const ResultFile*> HistoryFiles(const Request& request) {
  std::vector<const ResultFile*> files;
  std::set<std::filesystem::path> seen;
  const auto add = [&](const std::vector<ResultFile>& some) {
    for (const ResultFile& file : some) {
      std::error_code error;
      const std::filesystem::path real = std::filesystem::weakly_canonical(file.path, error);
      if (seen.insert(error ? file.path : real).second) files.push_back(&file);
    }
  };
  add(request.history);
  std::ranges::for_each(request.inputs, add);
  return files;
}

Html Origin(const Run& run) {
  const ResultFile& first = *run.files[0];
  Html html = Html::Format(R"(<p class="muted">{})", Setup(first).Describe());
  if (!ShortCommit(first).empty()) html.Add(" · commit {}", ShortCommit(first));
  if (!first.Context("date").empty()) html.Add(" · {}", first.Context("date").substr(0, 10));
  html.Add("</p>");
  return html;
}

Html ContextSection(const std::vector<Input>& inputs) {
  Html html;
  for (const Input& input : inputs) {
    for (const ResultFile& file : input) {
      html.Add(R"(<details class="card"><summary>{}</summary><table class="context"><tbody>)",
               ShortPath(file));
      for (const auto& [key, value] : file.context) {
        html.Add("<tr><th>{}</th><td>{}</td></tr>", key, value);
      }
      html.Add("</tbody></table></details>\n");
    }
  }
  return html;
}

void AddRuns(std::span<const Input> inputs, Outline& outline) {
  const std::vector<Run> runs = JoinRuns(inputs);
  for (const Run& run : runs) {
    if (run.rows.empty()) continue;
    const std::string which = runs.size() == 1 ? "" : ": " + ShortPath(*run.files[0]);
    outline.Add("Summary" + which, Html::Format("{}{}", Origin(run), SummarySection(run)));
    outline.Add("Cache size" + which, SizingSection(run));
    outline.Add("Sweeps" + which, SweepSection(run));
    outline.Add("Time by stage" + which, StageSection(run));
  }
}

// The first few warnings are in view, and the rest folded away.
Html Notices(const std::vector<std::string>& warnings) {
  constexpr size_t kInView = 3;
  Html html;
  for (size_t i = 0; i < std::min(warnings.size(), kMostTableRows); ++i) {
    if (i == kInView) html.Add("<details><summary>{} more</summary>", warnings.size() - kInView);
    html.Add(R"(<p class="notice">Warning: {}</p>)", warnings[i]);
  }
  if (warnings.size() > kInView) html.Add("</details>");
  return html;
}

}  // namespace

Page RenderPage(Request request) {
  Page page{.warnings = std::move(request.warnings)};
  std::span<const Input> shown = request.inputs;
  const bool compared = shown.size() == 2 && HaveARowInCommon(shown[0], shown[1]);
  Outline outline;
  if (compared) {
    verdict::Comparison comparison = comparison::Compare(
        shown[0], shown[1], {request.metric, request.threshold, {.filter = request.filter}});
    comparison.base = ShortPath(shown[0][0], shown[0].size());
    comparison.next = ShortPath(shown[1][0], shown[1].size());
    request.verdicts.push_back(std::move(comparison));
    shown = shown.last(1);
  } else {
    for (const Input& input : shown) {
      for (const ResultFile& file : input) {
        std::ranges::copy(file.warnings, std::back_inserter(page.warnings));
      }
    }
  }
  ApplyFilter(request);
  for (const verdict::Comparison& comparison : request.verdicts) {
    std::ranges::copy(comparison.warnings, std::back_inserter(page.warnings));
    outline.Add("Changes", ChangeSection(comparison));
    outline.Add("Causes", CauseSection(comparison));
  }
  AddRuns(shown, outline);
  if (!request.history.empty()) {
    outline.Add("History", HistorySection(BuildHistory(HistoryFiles(request), request.metric),
                                          request.metric, request.threshold));
  }
  outline.Add("Context", ContextSection(request.inputs));
  page.html = outline.Document(request.title, Notices(page.warnings));
  return page;
}

namespace fs = std::filesystem;

void WritePage(const fs::path& path, std::string_view html, const std::vector<fs::path>& inputs) {
  std::error_code error;
  const fs::path target = IsStream(path) ? path : fs::weakly_canonical(path);
  const auto is_target = [&](const fs::path& input) { return fs::equivalent(input, path, error); };
  // "-o *.json" puts a result file here that is not among the inputs.
  if (strcasecmp(target.extension().c_str(), ".json") == 0 ||
      std::ranges::any_of(inputs, is_target)) {
    throw InputError(StrFormat("-o {} would replace results; name an .html file", path.string()));
  }
  WriteFile(path, html);
}

}  // namespace recperf::report
