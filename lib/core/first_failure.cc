#include "lib/core/first_failure.h"

#include <stdexcept>
#include <utility>

#include "lib/core/text.h"

namespace recperf::internal {

void FirstFailure::Remember(std::exception_ptr cause) {
  const std::scoped_lock lock(mutex_);
  if (happened()) return;
  cause_ = std::move(cause);
  happened_.store(true, std::memory_order_release);
}

void FirstFailure::Refuse() const {
  const auto message = [this](const std::exception& cause) {
    const std::string_view text = cause.what();  // libtorch's goes on with a stack trace
    return StrFormat("{} must be opened again, because an earlier call failed half way: {}", owner_,
                     text.substr(0, text.find('\n')));
  };
  try {
    std::rethrow_exception(cause_);
  } catch (const IoError& cause) {
    throw IoError(message(cause));
  } catch (const std::exception& cause) {
    throw std::runtime_error(message(cause));
  }
}

}  // namespace recperf::internal
