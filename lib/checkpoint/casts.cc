#include "lib/checkpoint/casts.h"

#include <ATen/ATen.h>

#include <cmath>
#include <complex>
#include <limits>
#include <vector>

#include "lib/core/text.h"

namespace recperf::internal {
namespace {

// It holds every value of every dtype.
using Exact = std::complex<long double>;
static_assert(std::numeric_limits<long double>::digits >= 64);

bool IsInteger(at::ScalarType dtype) { return c10::isIntegralType(dtype, /*includeBool=*/true); }

std::vector<Exact> ExactValues(const at::Tensor& values) {
  const auto through = [&]<class Wide>(at::ScalarType dtype, Wide /*type*/) {
    const at::Tensor wide = values.to(dtype).contiguous();
    const auto* first = static_cast<const Wide*>(wide.const_data_ptr());
    return std::vector<Exact>(first, first + wide.numel());
  };
  if (values.scalar_type() == at::kUInt64) return through(at::kUInt64, uint64_t{});
  if (IsInteger(values.scalar_type())) return through(at::kLong, int64_t{});
  if (values.is_complex()) return through(at::kComplexDouble, std::complex<double>{});
  return through(at::kDouble, double{});
}

bool IsRounded(long double from, long double to) {
  if (!std::isfinite(from)) return std::isnan(from) ? std::isnan(to) : from == to;
  // A float8 type may have no infinity, and give its largest value instead.
  return std::isfinite(to) && std::abs(from) <= 1.25L * std::abs(to) + 1;
}

std::string Text(Exact value) {
  return value.imag() == 0 ? StrFormat("{}", value.real())
                           : StrFormat("({}, {})", value.real(), value.imag());
}

}  // namespace

bool CastMayFail(at::ScalarType from, at::ScalarType to) {
  const bool widens = c10::isFloatingType(from) && c10::isFloatingType(to) &&
                      c10::elementSize(to) > c10::elementSize(from);
  return from != to && !widens;
}

std::optional<std::string> CastFault(const at::Tensor& values, at::ScalarType to) {
  const bool rounds = !IsInteger(values.scalar_type()) && !IsInteger(to);
  at::Tensor suspects = values;
  // Rounding keeps order, so if the extremes fit, all do.
  if (rounds && values.is_floating_point() && values.element_size() > 1) {
    const auto [least, most] = at::aminmax(values);
    const at::Tensor extremes = at::stack({least, most});
    if (at::isfinite(extremes).all().item<bool>()) suspects = extremes;
  }
  // ATen would warn that it drops the imaginary part.
  const bool to_real = suspects.is_complex() && !c10::isComplexType(to);
  const std::vector<Exact> before = ExactValues(suspects);
  const std::vector<Exact> after = ExactValues((to_real ? at::real(suspects) : suspects).to(to));
  for (size_t i = 0; i < before.size(); ++i) {
    const Exact a = before[i];
    const Exact b = after[i];
    const bool kept = rounds ? IsRounded(a.real(), b.real()) &&
                                   (to_real ? a.imag() == 0 : IsRounded(a.imag(), b.imag()))
                             : a == b;
    if (!kept) return StrFormat("{} would become {}", Text(a), Text(b));
  }
  return std::nullopt;
}

}  // namespace recperf::internal
