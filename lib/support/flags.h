// Command-line flags for every program. It wraps CLI11, whose headers take 20 s to compile.
//
//   Flags flags("trace", "Says what an id log holds.");
//   flags.Add("file", &path, "The log").Required();   // no dashes: positional
//   flags.Add("--json", &json, "Print JSON");
//   if (auto exit_code = flags.Parse(argc, argv)) return *exit_code;

#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace CLI {
class App;
class Option;
}  // namespace CLI

namespace recperf {

class Flags {
 public:
  // Refines the flag that Add has just declared.
  class Flag {
   public:
    explicit Flag(CLI::Option* option) : option_(option) {}
    Flag& Required();
    Flag& OneOf(const std::vector<std::string>& choices);
    Flag& InRange(double least, double most);
    // A number from 0 to 1, which may also be written as 5%.
    Flag& Share();
    // The number is a percentage, and may have its sign.
    Flag& InPercent();
    // For a list: "a,b" gives two values.
    Flag& CommaSeparated();
    // For a list flag: each use takes exactly `count` values. The default is one.
    Flag& Takes(int count);

   private:
    CLI::Option* option_;
  };

  Flags(const std::string& program, const std::string& description);
  ~Flags();

  // A variable's value is the default, and the variable must outlive Parse. `names` is "--long",
  // "-s,--long" or a positional's name. Paths are made absolute with UserPath. List flags repeat.
  // A whole number may be written as 1M, 1e6 or 1,000,000.
  Flag Add(const std::string& names, bool* value, const std::string& help);
  Flag Add(const std::string& names, int64_t* value, const std::string& help);
  Flag Add(const std::string& names, double* value, const std::string& help);
  Flag Add(const std::string& names, std::string* value, const std::string& help);
  Flag Add(const std::string& names, std::filesystem::path* value, const std::string& help);
  Flag Add(const std::string& names, std::vector<std::string>* values, const std::string& help);
  Flag Add(const std::string& names, std::vector<std::filesystem::path>* values,
           const std::string& help);

  // The arguments of a typical call, for --help.
  void SetExample(const std::string& arguments);
  // Text that ends --help.
  void SetFooter(const std::string& text);
  // Keeps unknown arguments for Rest instead of refusing them.
  void KeepUnknown();

  // Returns nothing if the program should go on. Otherwise it has printed help, the version or the
  // fault, and returns the exit code: 0 or 2.
  std::optional<int> Parse(int argc, const char* const* argv);

  bool Given(const std::string& name) const;
  std::vector<std::string> Rest() const;

 private:
  std::string Help() const;

  std::unique_ptr<CLI::App> app_;
  std::string example_;
  std::string footer_;
};

}  // namespace recperf
