// A TBE's config as the arguments of a Python constructor: a list of dicts for the tables, then one
// keyword for each other setting. A setting that is left out or None keeps its C++ default.

#pragma once

#include <ATen/core/Dict.h>
#include <ATen/core/function_schema.h>
#include <ATen/core/ivalue.h>
#include <ATen/core/jit_type.h>

#include <optional>
#include <vector>

#include "lib/tbe/config.h"

namespace recperf::internal {

// An empty Dict[str, Any].
inline c10::impl::GenericDict NewDict() {
  return c10::impl::GenericDict(c10::StringType::get(), c10::AnyType::get());
}

struct TbeSettings {
  TbeConfig config;
  std::optional<SsdConfig> ssd;  // absent for a dense TBE
  Pages pages = Pages::kHuge;
};

// The constructor's arguments, for the kind of TBE that `defaults` is.
std::vector<c10::Argument> SettingArguments(TbeSettings defaults);

// `values` has one entry for each of SettingArguments. Throws, naming the setting.
TbeSettings ReadSettings(TbeSettings defaults, c10::ArrayRef<c10::IValue> values);

// The same for the keywords of a quantised TBE on SSD. Nothing if none is given.
std::vector<c10::Argument> StoreArguments();
std::optional<SsdConfig> ReadStoreSettings(c10::ArrayRef<c10::IValue> values);

// Keywords that give the constructor the same settings again.
c10::impl::GenericDict SettingsDict(TbeSettings settings);

}  // namespace recperf::internal
