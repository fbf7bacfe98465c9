// Reads Python's pickle format as data. A pickle is a program for a stack machine that may call any function.
// Here a call only becomes a record of its name and arguments, and nothing is ever run.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "formats/weights/byte_reader.h"

namespace impasto::weights {

struct PickledObject {
  enum class Kind : std::uint8_t {
    None,
    Integer,     ///< This includes booleans. One of more than 64 bits is 0.
    Real,        ///< The value is not kept.
    Text,        ///< This includes bytes.
    Sequence,    ///< A tuple, a list or a set.
    Dictionary,  ///< Keys and values alternate in `items`.
    Global,      ///< `text` is the name of a class or a function, without its module.
    Call,        ///< `items` are the global and the sequence of its arguments.
    Persistent,  ///< The only item identifies data outside the pickle.
  };

  Kind kind = Kind::None;
  std::int64_t integer = 0;
  std::string_view text;
  /// Indices into `Pickle::objects`. Objects may be shared, and may contain themselves.
  std::vector<std::uint32_t> items;
};

struct Pickle {
  /// These two throw unless the item exists, and is of that kind.
  const PickledObject& item(const PickledObject& parent, std::size_t index) const;
  const PickledObject& item(const PickledObject& parent, std::size_t index, PickledObject::Kind kind) const;

  std::vector<PickledObject> objects;
  std::uint32_t root = 0;
};

using GlobalFilter = std::function<bool(std::string_view module, std::string_view name)>;

/// Reads one pickle of the protocols 2 to 5, whose texts are views of the reader's bytes. It refuses every
/// global but Python's plain containers and those that `allows`.
Pickle read_pickle(ByteReader& reader, const GlobalFilter& allows);

}  // namespace impasto::weights
