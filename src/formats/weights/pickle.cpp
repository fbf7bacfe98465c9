#include "formats/weights/pickle.h"

#include <algorithm>
#include <map>

namespace impasto::weights {
namespace {

using Kind = PickledObject::Kind;
using Id = std::uint32_t;

/// A checkpoint with its optimiser takes about 40 operations for each tensor.
constexpr std::size_t kMaxOperations = 1 << 22;

/// These have the names of Python's `pickletools`.
enum class Opcode : std::uint8_t {
  Mark = '(',
  EmptyTuple = ')',
  Stop = '.',
  BinBytes = 'B',
  ShortBinBytes = 'C',
  BinFloat = 'G',
  BinInt = 'J',
  BinInt1 = 'K',
  BinInt2 = 'M',
  None = 'N',
  BinPersId = 'Q',
  Reduce = 'R',
  BinString = 'T',
  ShortBinString = 'U',
  BinUnicode = 'X',
  EmptyList = ']',
  Append = 'a',
  Build = 'b',
  Global = 'c',
  Appends = 'e',
  BinGet = 'h',
  LongBinGet = 'j',
  BinPut = 'q',
  LongBinPut = 'r',
  SetItem = 's',
  Tuple = 't',
  SetItems = 'u',
  EmptyDict = '}',
  Proto = 0x80,
  Tuple1 = 0x85,
  Tuple2 = 0x86,
  Tuple3 = 0x87,
  NewTrue = 0x88,
  NewFalse = 0x89,
  Long1 = 0x8A,
  ShortBinUnicode = 0x8C,
  EmptySet = 0x8F,
  AddItems = 0x90,
  FrozenSet = 0x91,
  StackGlobal = 0x93,
  Memoize = 0x94,
  Frame = 0x95,
};

[[noreturn]] void fail_as_damaged() { fail("its pickle is damaged"); }

bool is_container(std::string_view module, std::string_view name) {
  if (module == "collections") return name == "OrderedDict" || name == "Counter";
  if (module == "_codecs") return name == "encode";  // Protocol 2 spells bytes so.
  return (module == "builtins" || module == "__builtin__") && (name == "set" || name == "frozenset");
}

class Unpickler {
 public:
  Unpickler(ByteReader& reader, const GlobalFilter& allows) : reader_(reader), allows_(allows) {}

  Pickle read() && {
    for (Opcode opcode; (opcode = reader_.take<Opcode>()) != Opcode::Stop;) {
      count_operation();
      execute(opcode);
    }
    pickle_.root = top();
    return std::move(pickle_);
  }

 private:
  void execute(Opcode opcode) {
    switch (opcode) {
      case Opcode::Proto: return void(reader_.skip(1));
      case Opcode::Frame: return void(reader_.skip(8));
      case Opcode::Mark: return marks_.push_back(stack_.size());

      case Opcode::None: return push({});
      case Opcode::NewFalse: return push({Kind::Integer, 0});
      case Opcode::NewTrue: return push({Kind::Integer, 1});
      case Opcode::BinInt1: return push({Kind::Integer, reader_.take<std::uint8_t>()});
      case Opcode::BinInt2: return push({Kind::Integer, reader_.take<std::uint16_t>()});
      case Opcode::BinInt: return push({Kind::Integer, reader_.take<std::int32_t>()});
      case Opcode::Long1: return push({Kind::Integer, twos_complement(counted<std::uint8_t>())});
      case Opcode::BinFloat: return reader_.skip(8), push({Kind::Real});
      case Opcode::ShortBinBytes:
      case Opcode::ShortBinString:
      case Opcode::ShortBinUnicode: return push({.kind = Kind::Text, .text = counted<std::uint8_t>()});
      case Opcode::BinBytes:
      case Opcode::BinString:
      case Opcode::BinUnicode: return push({.kind = Kind::Text, .text = counted<std::uint32_t>()});

      case Opcode::EmptyDict: return push({Kind::Dictionary});
      case Opcode::EmptyList:
      case Opcode::EmptySet:
      case Opcode::EmptyTuple: return push({Kind::Sequence});
      case Opcode::Tuple1: return push({.kind = Kind::Sequence, .items = pop(1)});
      case Opcode::Tuple2: return push({.kind = Kind::Sequence, .items = pop(2)});
      case Opcode::Tuple3: return push({.kind = Kind::Sequence, .items = pop(3)});
      case Opcode::FrozenSet:
      case Opcode::Tuple: return push({.kind = Kind::Sequence, .items = pop_to_mark()});
      case Opcode::Append: return extend(Kind::Sequence, pop(1));
      case Opcode::AddItems:
      case Opcode::Appends: return extend(Kind::Sequence, pop_to_mark());
      case Opcode::SetItem: return extend(Kind::Dictionary, pop(2));
      case Opcode::SetItems: return extend(Kind::Dictionary, pop_to_mark());

      case Opcode::BinPut: return remember(reader_.take<std::uint8_t>());
      case Opcode::LongBinPut: return remember(reader_.take<std::uint32_t>());
      case Opcode::Memoize: return remember(memo_.size());
      case Opcode::BinGet: return recall(reader_.take<std::uint8_t>());
      case Opcode::LongBinGet: return recall(reader_.take<std::uint32_t>());

      case Opcode::Global: {
        const std::string_view module = line();
        return push_global(module, line());
      }
      case Opcode::StackGlobal: {
        const PickledObject names{.items = pop(2)};
        return push_global(pickle_.item(names, 0, Kind::Text).text, pickle_.item(names, 1, Kind::Text).text);
      }
      case Opcode::Reduce: return push_call({.kind = Kind::Call, .items = pop(2)});
      case Opcode::Build: return void(pop(1));  // A state dict's attributes hold only its layers' versions.
      case Opcode::BinPersId: return push({.kind = Kind::Persistent, .items = pop(1)});
      case Opcode::Stop: break;
    }
    fail("its pickle has the operation {:#04x}, which no tensor or plain container needs",
         static_cast<int>(opcode));
  }

  void count_operation() {
    if (++operations_ > kMaxOperations) fail("its pickle has more than {} operations", kMaxOperations);
  }

  template <class Length>
  std::string_view counted() {
    return reader_.take(reader_.take<Length>());
  }

  std::string_view line() {
    const std::string_view text = reader_.take(reader_.rest().find('\n'));
    reader_.skip(1);
    return text;
  }

  static std::int64_t twos_complement(std::string_view bytes) {
    if (bytes.empty() || bytes.size() > sizeof(std::int64_t)) return 0;
    std::int64_t value = (bytes.back() & 0x80) != 0 ? -1 : 0;
    std::memcpy(&value, &bytes.front(), bytes.size());
    return value;
  }

  void push(PickledObject object) {
    stack_.push_back(pickle_.objects.size());
    pickle_.objects.push_back(std::move(object));
  }

  Id top() const {
    if (stack_.empty()) fail_as_damaged();
    return stack_.back();
  }

  std::vector<Id> pop(std::size_t count) {
    if (count > stack_.size()) fail_as_damaged();
    std::vector<Id> popped(stack_.end() - static_cast<std::ptrdiff_t>(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return popped;
  }

  std::vector<Id> pop_to_mark() {
    if (marks_.empty()) fail_as_damaged();
    const std::size_t mark = marks_.back();
    marks_.pop_back();
    return pop(stack_.size() - mark);
  }

  void extend(Kind kind, const std::vector<Id>& items) {
    PickledObject& container = pickle_.objects[top()];
    if (container.kind != kind) fail_as_damaged();
    container.items.insert(container.items.end(), items.begin(), items.end());
  }

  void remember(std::uint32_t key) { memo_[key] = top(); }

  void recall(std::uint32_t key) {
    const auto found = memo_.find(key);
    if (found == memo_.end()) fail_as_damaged();
    stack_.push_back(found->second);
  }

  void push_global(std::string_view module, std::string_view name) {
    if (!is_container(module, name) && !allows_(module, name)) {
      fail(
          "it holds the Python object {:?}, and only tensors and plain containers are read; save the "
          "network's state_dict() alone",
          fmt::format("{:.80}.{:.80}", module, name));
    }
    push({.kind = Kind::Global, .text = name});
  }

  void push_call(PickledObject call) {
    const std::string_view name = pickle_.item(call, 0, Kind::Global).text;
    const PickledObject& arguments = pickle_.item(call, 1, Kind::Sequence);
    if (name != "OrderedDict") return push(std::move(call));
    PickledObject dictionary{Kind::Dictionary};
    if (!arguments.items.empty()) {  // Python 2 passes the entries as pairs.
      const PickledObject& pairs = pickle_.item(arguments, 0, Kind::Sequence);
      for (std::size_t i = 0; i < pairs.items.size(); ++i) {
        count_operation();
        const std::vector<Id>& pair = pickle_.item(pairs, i, Kind::Sequence).items;
        if (pair.size() != 2) fail_as_damaged();
        dictionary.items.insert(dictionary.items.end(), pair.begin(), pair.end());
      }
    }
    push(std::move(dictionary));
  }

  ByteReader& reader_;
  const GlobalFilter& allows_;
  Pickle pickle_;
  std::vector<Id> stack_;
  std::vector<std::size_t> marks_;
  std::map<std::uint32_t, Id> memo_;
  std::size_t operations_ = 0;
};

}  // namespace

const PickledObject& Pickle::item(const PickledObject& parent, std::size_t index) const {
  if (index >= parent.items.size()) fail_as_damaged();
  return objects[parent.items[index]];
}

const PickledObject& Pickle::item(const PickledObject& parent, std::size_t index, Kind kind) const {
  const PickledObject& object = item(parent, index);
  if (object.kind != kind) fail_as_damaged();
  return object;
}

Pickle read_pickle(ByteReader& reader, const GlobalFilter& allows) {
  return Unpickler(reader, allows).read();
}

}  // namespace impasto::weights
