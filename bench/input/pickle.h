// Reads the part of Python's pickle format that torch.save uses for tensors in tuples, lists and
// dicts. It runs nothing: a call becomes a value that names its function.

#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <string>
#include <vector>

#include "bench/input/byte_stream.h"

namespace recperf::bench {

struct PickleValue {
  enum class Kind {
    kOther,       // None, a float, or an integer beyond 64 bits
    kInteger,     // `integer`; also a bool
    kText,        // `text`
    kName,        // `text` is "module.name"
    kSequence,    // `items`
    kDict,        // `items` has keys and values in turn
    kCall,        // `text` names the function, and `items` has its arguments
    kPersistent,  // `items[0]` says what stands outside the pickle, such as a tensor's storage
  };

  Kind kind = Kind::kOther;
  int64_t integer = 0;
  std::string text;
  std::vector<const PickleValue*> items;
};

class Pickle {
 public:
  // Reads up to the pickle's end. Throws InputError.
  explicit Pickle(ByteStream& stream);
  Pickle(const Pickle&) = delete;
  Pickle& operator=(const Pickle&) = delete;

  // Values live as long as this object.
  const PickleValue& root() const { return *stack_.back(); }

 private:
  using Items = std::vector<const PickleValue*>;

  bool ReadScalar(char opcode, ByteStream& stream);
  bool ReadStructure(char opcode, ByteStream& stream);
  void Push(PickleValue value);
  PickleValue* Top();
  Items Pop(size_t count);
  Items PopToMark();

  std::deque<PickleValue> values_;
  std::vector<PickleValue*> stack_;
  std::vector<size_t> marks_;
  std::map<uint64_t, PickleValue*> memo_;
};

}  // namespace recperf::bench
