// Markup that is safe by construction: text can enter it only by being escaped.
//
//   Html cell = Html::Format(R"(<td title="{}">{}</td>)", row.name, other_html);

#pragma once

#include <string>
#include <string_view>
#include <type_traits>

#include "lib/core/text.h"

namespace recperf::report {

class Html {
  template <typename T>
  using Argument = std::conditional_t<std::is_arithmetic_v<T>, T, std::string>;

 public:
  // The pattern is markup. Strings among the arguments are escaped; Html and numbers are not.
  template <typename... Args>
  static Html Format(std::format_string<Argument<Args>...> pattern, const Args&... args) {
    Html html;
    html.Add<Args...>(pattern, args...);
    return html;
  }

  template <typename... Args>
  void Add(std::format_string<Argument<Args>...> pattern, const Args&... args) {
    markup_ += StrFormat(pattern, Convert(args)...);
  }

  // For the page's own constant markup.
  static Html Trusted(std::string_view markup);

  bool empty() const { return markup_.empty(); }
  const std::string& markup() const { return markup_; }

 private:
  static std::string Convert(std::string_view text);
  static std::string Convert(const Html& html) { return html.markup_; }
  template <typename Number>
    requires std::is_arithmetic_v<Number>
  static Number Convert(Number number) {
    return number;
  }

  std::string markup_;
};

// A benchmark's name, which may wrap after each slash. The usual "/manual_time" is left to a
// tooltip.
Html RowName(std::string_view name, int occurrence = 0);

// Says that only `shown` of `total` things follow. Empty if that is all of them.
Html LeftOut(size_t shown, size_t total, std::string_view things);

// One entry of a legend. `color` is a class of the style sheet.
Html LegendKey(std::string_view color, std::string_view text);

// The class of the i-th colour of the palette, which repeats.
std::string PaletteColor(size_t i);

// Tables stop at this many benchmarks, and sections at this many plots, so that a browser copes.
inline constexpr size_t kMostTableRows = 5000;
inline constexpr size_t kMostPlots = 300;

}  // namespace recperf::report
