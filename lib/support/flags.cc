#include "lib/support/flags.h"

#include <CLI/CLI.hpp>
#include <cmath>
#include <iostream>

#include "lib/core/error.h"
#include "lib/core/text.h"
#include "lib/core/version.h"
#include "lib/support/units.h"
#include "lib/support/user_files.h"

namespace recperf {
namespace {

// Rewrites a whole number in plain digits, or returns what is wrong with it. Always decimal, unlike
// CLI11, which reads 010 as 8.
std::string SpellOut(std::string& text) {
  if (ParseNumber<int64_t>(text)) return "";
  std::optional<double> number = ParseNumber<double>(text);
  try {
    if (!number) number = ParseQuantity(text, /*whole=*/true);
  } catch (const InputError& ambiguous) {
    return StrFormat("{} {}", Quoted(text), ambiguous.what());
  }
  // 1.1k is a rounding error away from 1100.
  if (!number || !(std::abs(*number) < 0x1p53) ||
      std::abs(*number - std::round(*number)) > 0x1p-51 * std::abs(*number)) {
    return Quoted(text) + " is not a whole number";
  }
  text = std::to_string(std::llround(*number));
  return "";
}

}  // namespace

Flags::Flag& Flags::Flag::Required() {
  option_->required();
  return *this;
}

Flags::Flag& Flags::Flag::OneOf(const std::vector<std::string>& choices) {
  option_->check(CLI::IsMember(choices));
  return *this;
}

Flags::Flag& Flags::Flag::InRange(double least, double most) {
  const auto fits = [least, most](std::optional<double> number) {
    return number && *number >= least && *number <= most;
  };
  option_->check([=](const std::string& text) {
    if (fits(ParseNumber<double>(text))) return std::string();
    return StrFormat("{} is not a number from {} to {}", Quoted(text), least, most);
  });
  // A default outside the range only stands for "not given".
  const std::optional<double> usual = ParseNumber<double>(option_->get_default_str());
  if (usual && !fits(usual)) option_->default_str("");
  return *this;
}

Flags::Flag& Flags::Flag::Share() {
  option_->type_name("SHARE")->transform([](const std::string& text) {
    const std::optional<double> share = ParsePercent(text);
    return share ? StrFormat("{}", *share) : text;
  });
  return InRange(0, 1);
}

Flags::Flag& Flags::Flag::InPercent() {
  option_->type_name("PERCENT")->transform([](const std::string& text) {
    return text.ends_with('%') ? text.substr(0, text.size() - 1) : text;
  });
  return *this;
}

Flags::Flag& Flags::Flag::CommaSeparated() {
  option_->delimiter(',');
  return *this;
}

Flags::Flag& Flags::Flag::Takes(int count) {
  option_->type_size(count);
  return *this;
}

Flags::Flags(const std::string& program, const std::string& description)
    : app_(std::make_unique<CLI::App>(description, program)) {
  app_->option_defaults()->take_last();
}

Flags::~Flags() = default;

Flags::Flag Flags::Add(const std::string& names, bool* value, const std::string& help) {
  return Flag(app_->add_flag(names, *value, help));
}

Flags::Flag Flags::Add(const std::string& names, int64_t* value, const std::string& help) {
  const auto store = [value](const std::string& text) {
    *value = ParseNumber<int64_t>(text).value();
  };
  CLI::Option* option = app_->add_option_function<std::string>(names, store, help)->type_name("N");
  option->transform(CLI::Validator(SpellOut, ""));
  constexpr int64_t kMillion = 1'000'000;
  if (*value != 0) {
    option->default_str(*value % kMillion == 0 ? StrFormat("{}M", *value / kMillion)
                                               : std::to_string(*value));
  }
  return Flag(option);
}

Flags::Flag Flags::Add(const std::string& names, double* value, const std::string& help) {
  return Flag(app_->add_option(names, *value, help)->type_name("NUMBER")->capture_default_str());
}

Flags::Flag Flags::Add(const std::string& names, std::string* value, const std::string& help) {
  return Flag(app_->add_option(names, *value, help)->capture_default_str());
}

Flags::Flag Flags::Add(const std::string& names, std::filesystem::path* value,
                       const std::string& help) {
  const auto store = [value](const std::string& text) { *value = UserPath(text); };
  return Flag(app_->add_option_function<std::string>(names, store, help)->type_name("PATH"));
}

Flags::Flag Flags::Add(const std::string& names, std::vector<std::string>* values,
                       const std::string& help) {
  CLI::Option* option = app_->add_option(names, *values, help)->take_all();
  return Flag(option->allow_extra_args(option->get_positional()));
}

Flags::Flag Flags::Add(const std::string& names, std::vector<std::filesystem::path>* values,
                       const std::string& help) {
  const auto store = [values](const std::vector<std::string>& texts) {
    values->clear();
    for (const std::string& text : texts) values->push_back(UserPath(text));
  };
  CLI::Option* option = app_->add_option_function<std::vector<std::string>>(names, store, help);
  return Flag(option->type_name("PATH")->take_all()->allow_extra_args(option->get_positional()));
}

void Flags::SetExample(const std::string& arguments) { example_ = arguments; }

void Flags::SetFooter(const std::string& text) { footer_ = text; }

std::string Flags::Help() const {
  std::string text = app_->help();
  // CLI11 writes this after the name of a flag that turns something off.
  constexpr std::string_view kNegated = "{false}";
  for (size_t at = 0; (at = text.find(kNegated, at)) != std::string::npos;) {
    text.replace(at, kNegated.size(), kNegated.size(), ' ');
  }
  if (!example_.empty()) text += StrFormat("\nExample:\n  {} {}\n", app_->get_name(), example_);
  return footer_.empty() ? text : StrFormat("{}\n{}\n", text, footer_);
}

void Flags::KeepUnknown() { app_->allow_extras(); }

std::optional<int> Flags::Parse(int argc, const char* const* argv) {
  // Last, because a user's benchmark may have a --version of its own.
  if (app_->get_option_no_throw("--version") == nullptr) {
    app_->set_version_flag("--version", "recperf " RECPERF_VERSION,
                           "Print recperf's version and exit");
  }
  try {
    app_->parse(argc, argv);
  } catch (const CLI::CallForHelp&) {
    std::cout << Help();
    return 0;
  } catch (const CLI::Success& request) {
    return app_->exit(request);
  } catch (const CLI::ParseError& error) {
    std::cerr << app_->get_name() << ": " << error.what() << "\nRun with --help for the flags.\n";
    return 2;
  }
  return std::nullopt;
}

bool Flags::Given(const std::string& name) const { return app_->count(name) > 0; }

std::vector<std::string> Flags::Rest() const { return app_->remaining(); }

}  // namespace recperf
