#include "bench/gather_rows/shapes.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <ranges>
#include <string_view>

#include "lib/core/error.h"
#include "lib/core/text.h"

namespace recperf::bench {
namespace {

constexpr int64_t kMostTensors = 1 << 16;
constexpr size_t kMostDimensions = 16;
constexpr double kMostElements = 0x1p40;

std::vector<std::string> Split(std::string text, char separator) {
  std::erase(text, ' ');
  std::vector<std::string> parts;
  for (const auto part : std::views::split(text, separator))
    parts.emplace_back(part.begin(), part.end());
  return parts;
}

std::vector<int64_t> ParseNumbers(const char* flag, const std::string& text) {
  std::vector<int64_t> numbers;
  for (const std::string& part : Split(text, 'x')) {
    numbers.push_back(ParseNumber<int64_t>(part).value_or(-1));
  }
  if (numbers.empty() || std::ranges::min(numbers) < 0 || numbers.size() > kMostDimensions) {
    throw InputError(StrFormat("{}: '{}' is not 1 to {} whole numbers joined by x, such as 16x64",
                               flag, text, kMostDimensions));
  }
  return numbers;
}

// In floating point, where it cannot overflow.
double MostElementsOf(const Shape& shape) {
  double elements = 1;
  double extent = 1;
  for (size_t d = 0; d < shape.sizes.size(); ++d) {
    const auto size = static_cast<double>(std::max<int64_t>(shape.sizes[d], 1));
    elements *= size;
    if (!shape.strides.empty()) extent += size * static_cast<double>(shape.strides[d]);
  }
  return std::max(elements, extent);
}

}  // namespace

int64_t Shape::Elements() const {
  return std::reduce(sizes.begin(), sizes.end(), int64_t{1}, std::multiplies<>());
}

int64_t Shape::Extent() const {
  if (strides.empty() || Elements() == 0) return Elements();
  int64_t extent = 1;
  for (size_t d = 0; d < sizes.size(); ++d) extent += (sizes[d] - 1) * strides[d];
  return extent;
}

Shape CubeOf(int64_t elements, int rank) {
  Shape shape{std::vector<int64_t>(rank, 1)};
  for (int d = 0; rank > 0 && elements > 1; elements /= 2, ++d)
    shape.sizes[rank - 1 - d % rank] *= 2;
  return shape;
}

std::vector<Shape> ParseShapes(const std::string& shapes, const std::string& strides) {
  const std::vector<std::string> entries = Split(shapes, ',');
  const std::vector<std::string> stride_entries = Split(strides, ',');
  if (!strides.empty() && stride_entries.size() != entries.size()) {
    throw InputError(
        StrFormat("--strides has {} entries, but --shapes has {}; write - for a contiguous one",
                  stride_entries.size(), entries.size()));
  }
  std::vector<Shape> parsed;
  double elements = 0;
  for (size_t i = 0; i < entries.size(); ++i) {
    const size_t star = entries[i].find('*');
    const std::string sizes = entries[i].substr(star + 1);
    const std::vector<int64_t> count = star == std::string::npos
                                           ? std::vector<int64_t>{1}
                                           : ParseNumbers("--shapes", entries[i].substr(0, star));
    Shape shape;
    if (sizes != "scalar") shape.sizes = ParseNumbers("--shapes", sizes);
    if (!strides.empty() && stride_entries[i] != "-") {
      shape.strides = ParseNumbers("--strides", stride_entries[i]);
      if (shape.strides.size() != shape.sizes.size()) {
        throw InputError(
            StrFormat("--strides: '{}' does not have the rank of '{}'", stride_entries[i], sizes));
      }
    }
    if (count.size() != 1 || count[0] < 1 || count[0] > kMostTensors - std::ssize(parsed)) {
      throw InputError(
          StrFormat("--shapes: the count in '{}' must be 1 or more, and all together at most {}",
                    entries[i], kMostTensors));
    }
    elements += static_cast<double>(count[0]) * MostElementsOf(shape);
    if (elements > kMostElements) throw InputError("--shapes: more than 2^40 elements in all");
    parsed.insert(parsed.end(), count[0], shape);
  }
  if (parsed.empty()) throw InputError("--shapes is empty");
  return parsed;
}

}  // namespace recperf::bench
