#include "bench/input/pickle.h"

#include <algorithm>

#include "lib/core/error.h"
#include "lib/core/text.h"

namespace recperf::bench {
namespace {

using Kind = PickleValue::Kind;

// A trace's pickle has about 300 bytes: the numbers themselves stand outside it.
constexpr int64_t kMostBytes = 1 << 20;

[[noreturn]] void Refuse(std::string_view why) {
  throw InputError(StrFormat("it is damaged, or not tensors saved by torch.save: {}", why));
}

std::string TakeCounted(ByteStream& stream, size_t count_bytes) {
  const uint64_t size = stream.TakeUnsigned(count_bytes);
  if (size > kMostBytes) Refuse("its pickle is over 1 MiB");
  return std::string(stream.Take(size));
}

std::string TakeLine(ByteStream& stream) {
  const std::string_view ahead = stream.Peek(256);
  const std::string line(stream.Take(std::min(ahead.find('\n'), ahead.size())));
  if (stream.Take(1) != "\n") Refuse("a name in its pickle has no end");
  return line;
}

PickleValue TakeSigned(ByteStream& stream, size_t size) {
  if (size == 0) return {Kind::kInteger};
  if (size > sizeof(int64_t)) {
    stream.Take(size);
    return {};
  }
  const size_t spare_bits = 64 - 8 * size;
  return {Kind::kInteger,
          static_cast<int64_t>(stream.TakeUnsigned(size) << spare_bits) >> spare_bits};
}

}  // namespace

Pickle::Pickle(ByteStream& stream) {
  const int64_t start = stream.position();
  for (char opcode = stream.Take(1)[0]; opcode != '.'; opcode = stream.Take(1)[0]) {
    if (stream.position() - start > kMostBytes) Refuse("its pickle is over 1 MiB");
    if (!ReadScalar(opcode, stream) && !ReadStructure(opcode, stream)) {
      Refuse(StrFormat("its pickle has the opcode {:#04x}", static_cast<uint8_t>(opcode)));
    }
  }
  Top();
}

bool Pickle::ReadScalar(char opcode, ByteStream& stream) {
  switch (opcode) {
    case '\x80':  // PROTO
    case '\x95':  // FRAME
      stream.Take(opcode == '\x80' ? 1 : 8);
      return true;
    case 'N':  // NONE
    case 'G':  // BINFLOAT
      stream.Take(opcode == 'G' ? 8 : 0);
      Push({});
      return true;
    case '\x88':  // NEWTRUE
    case '\x89':  // NEWFALSE
      Push({Kind::kInteger, opcode == '\x88' ? 1 : 0});
      return true;
    case 'K':  // BININT1
    case 'M':  // BININT2
      Push({Kind::kInteger, static_cast<int64_t>(stream.TakeUnsigned(opcode == 'K' ? 1 : 2))});
      return true;
    case 'J':     // BININT
    case '\x8a':  // LONG1
      Push(TakeSigned(stream, opcode == 'J' ? 4 : stream.TakeUnsigned(1)));
      return true;
    case 'U':     // SHORT_BINSTRING
    case '\x8c':  // SHORT_BINUNICODE
    case 'X':     // BINUNICODE
      Push({.kind = Kind::kText, .text = TakeCounted(stream, opcode == 'X' ? 4 : 1)});
      return true;
    case 'c': {  // GLOBAL
      const std::string module_name = TakeLine(stream);
      Push({.kind = Kind::kName, .text = module_name + "." + TakeLine(stream)});
      return true;
    }
    default:
      return false;
  }
}

bool Pickle::ReadStructure(char opcode, ByteStream& stream) {
  const auto extend = [this](const Items& items) {
    Top()->items.insert(Top()->items.end(), items.begin(), items.end());
  };
  switch (opcode) {
    case '(':  // MARK
      marks_.push_back(stack_.size());
      return true;
    case ')':  // EMPTY_TUPLE
    case ']':  // EMPTY_LIST
    case '}':  // EMPTY_DICT
      Push({opcode == '}' ? Kind::kDict : Kind::kSequence});
      return true;
    case 't':  // TUPLE
      Push({.kind = Kind::kSequence, .items = PopToMark()});
      return true;
    case '\x85':  // TUPLE1
    case '\x86':  // TUPLE2
    case '\x87':  // TUPLE3
      Push({.kind = Kind::kSequence, .items = Pop(opcode - '\x84')});
      return true;
    case 'a':  // APPEND
    case 's':  // SETITEM
      extend(Pop(opcode == 'a' ? 1 : 2));
      return true;
    case 'e':  // APPENDS
    case 'u':  // SETITEMS
      extend(PopToMark());
      return true;
    case 'b':  // BUILD; an object's state is of no use here
      Pop(1);
      return true;
    case '\x93': {  // STACK_GLOBAL
      const Items parts = Pop(2);
      Push({.kind = Kind::kName,
            .text = StrFormat("{:.256}.{:.256}", parts[0]->text, parts[1]->text)});
      return true;
    }
    case 'R':       // REDUCE
    case '\x81': {  // NEWOBJ
      const Items call = Pop(2);
      constexpr size_t kMostArguments = 16;
      if (call[1]->items.size() > kMostArguments) Refuse("its pickle builds other objects");
      const std::string function = call[0]->text.substr(0, 256);
      Push({function == "collections.OrderedDict" ? Kind::kDict : Kind::kCall, 0, function,
            call[1]->items});
      return true;
    }
    case 'Q':  // BINPERSID
      Push({.kind = Kind::kPersistent, .items = Pop(1)});
      return true;
    case 'q':       // BINPUT
    case 'r':       // LONG_BINPUT
    case '\x94': {  // MEMOIZE
      const uint64_t key =
          opcode == '\x94' ? memo_.size() : stream.TakeUnsigned(opcode == 'q' ? 1 : 4);
      memo_[key] = Top();
      return true;
    }
    case 'h':    // BINGET
    case 'j': {  // LONG_BINGET
      const auto found = memo_.find(stream.TakeUnsigned(opcode == 'h' ? 1 : 4));
      if (found == memo_.end()) Refuse("its pickle refers to a value that it lacks");
      stack_.push_back(found->second);
      return true;
    }
    default:
      return false;
  }
}

void Pickle::Push(PickleValue value) { stack_.push_back(&values_.emplace_back(std::move(value))); }

PickleValue* Pickle::Top() {
  if (stack_.empty()) Refuse("its pickle lacks a value");
  return stack_.back();
}

Pickle::Items Pickle::Pop(size_t count) {
  if (count > stack_.size()) Refuse("its pickle lacks a value");
  Items items(stack_.end() - static_cast<ptrdiff_t>(count), stack_.end());
  stack_.resize(stack_.size() - count);
  return items;
}

Pickle::Items Pickle::PopToMark() {
  if (marks_.empty() || marks_.back() > stack_.size()) Refuse("its pickle lacks a mark");
  const size_t count = stack_.size() - marks_.back();
  marks_.pop_back();
  return Pop(count);
}

}  // namespace recperf::bench
