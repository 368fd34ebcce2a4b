#include "tools/report_page/html.h"

#include "lib/core/text.h"

namespace recperf::report {

Html Html::Trusted(std::string_view markup) {
  Html html;
  html.markup_ = markup;
  return html;
}

std::string Html::Convert(std::string_view text) {
  std::string escaped;
  for (const char c : Printable(text)) {
    switch (c) {
      case '&':
        escaped += "&amp;";
        break;
      case '<':
        escaped += "&lt;";
        break;
      case '>':
        escaped += "&gt;";
        break;
      case '"':
        escaped += "&quot;";
        break;
      case '\'':
        escaped += "&#39;";
        break;
      default:
        escaped += c;
    }
  }
  return escaped;
}

Html RowName(std::string_view name, int occurrence) {
  constexpr std::string_view kSuffix = "/manual_time";
  std::string_view rest =
      name.ends_with(kSuffix) ? name.substr(0, name.size() - kSuffix.size()) : name;
  Html html = Html::Format(R"(<span class="name" title="{}">)", name);
  for (size_t slash = rest.find('/'); slash != std::string_view::npos; slash = rest.find('/')) {
    html.Add("{}/<wbr>", rest.substr(0, slash));
    rest.remove_prefix(slash + 1);
  }
  html.Add("{}{}</span>", rest, occurrence == 0 ? "" : StrFormat(" (#{})", occurrence + 1));
  return html;
}

Html LeftOut(size_t shown, size_t total, std::string_view things) {
  if (total <= shown) return {};
  return Html::Format(
      R"(<p class="notice">Showing {} of {} {}. Choose benchmarks with --filter.</p>)", shown,
      total, things);
}

Html LegendKey(std::string_view color, std::string_view text) {
  return Html::Format(R"(<span class="key"><i class="{}"></i>{}</span>)", color, text);
}

std::string PaletteColor(size_t i) { return StrFormat("c{}", i % 8); }

}  // namespace recperf::report
