#include "formats/weights/pytorch.h"

#include <algorithm>
#include <array>

#include "formats/weights/pickle.h"
#include "formats/weights/zip.h"

namespace impasto::weights {
namespace {

using Kind = PickledObject::Kind;
/// The bytes of each storage, by its key.
using Storages = std::map<std::string_view, std::string_view>;

constexpr std::string_view kZipSignature = "PK\3\4";

bool describes_tensors(std::string_view module, std::string_view name) {
  constexpr auto kRebuilders =
      std::to_array<std::string_view>({"_rebuild_tensor", "_rebuild_tensor_v2", "_rebuild_tensor_v3",
                                       "_rebuild_parameter", "_rebuild_parameter_with_state"});
  if (module == "torch._utils") return std::ranges::count(kRebuilders, name) > 0;
  if (module == "torch.storage") return name == "UntypedStorage";
  return module == "torch" && (name == "Size" || find_stored_type(&StoredType::storage, name) != nullptr ||
                               find_stored_type(&StoredType::dtype, name) != nullptr);
}

/// A persistent id, which is ("storage", class, key, device, count). The legacy format adds a view of that
/// storage: None, or (key, offset, count).
struct StorageId {
  StorageId(const Pickle& pickle, const PickledObject& persistent) {
    const PickledObject& fields = pickle.item(persistent, 0, Kind::Sequence);
    const std::string_view name = pickle.item(fields, 1, Kind::Global).text;
    type = find_stored_type(&StoredType::storage, name == "UntypedStorage" ? "ByteStorage" : name);
    if (type == nullptr) fail("{} is no kind of storage", name);
    key = pickle.item(fields, 2, Kind::Text).text;
    if (key.size() > kMaxNameBytes) fail("a storage's key is longer than {} bytes", kMaxNameBytes);
    if (fields.items.size() > 5 && pickle.item(fields, 5).kind == Kind::Sequence)
      offset = pickle.item(pickle.item(fields, 5), 1, Kind::Integer).integer;
  }

  const StoredType* type = nullptr;
  std::string_view key;
  std::uint64_t offset = 0;
};

/// Flattens a pickle's nested dictionaries to one `StateDict`.
class TensorCollector {
 public:
  TensorCollector(const Pickle& pickle, const Storages& storages) : pickle_(pickle), storages_(storages) {}

  StateDict collect() && {
    const PickledObject& root = pickle_.objects[pickle_.root];
    if (root.kind != Kind::Dictionary) fail("it holds no dictionary of tensors");
    visit(root, "", 0);
    return std::move(tensors_);
  }

 private:
  void visit(const PickledObject& dictionary, const std::string& prefix, int depth) {
    constexpr int kMaxDepth = 16;
    constexpr std::size_t kMaxEntries = 4 * kMaxTensors;
    if (depth == kMaxDepth) fail("its dictionaries are nested more than {} deep", kMaxDepth);
    for (std::size_t i = 0; i < dictionary.items.size(); i += 2) {
      if (++entries_ > kMaxEntries) fail("its dictionaries have more than {} entries", kMaxEntries);
      const PickledObject& key = pickle_.item(dictionary, i);
      const PickledObject& value = pickle_.item(dictionary, i + 1);
      if (key.kind != Kind::Text) continue;
      const std::string name = prefix + std::string(key.text.substr(0, kMaxNameBytes + 1));
      if (value.kind == Kind::Dictionary) visit(value, name + kNesting, depth + 1);
      if (value.kind == Kind::Integer || value.kind == Kind::Real) add_tensor(tensors_, name, {});
      if (is_call(value, "_rebuild_tensor")) add_tensor(tensors_, name, tensor(value));
      if (is_call(value, "_rebuild_parameter"))
        add_tensor(tensors_, name, tensor(pickle_.item(pickle_.item(value, 1), 0, Kind::Call)));
    }
  }

  bool is_call(const PickledObject& object, std::string_view function) const {
    return object.kind == Kind::Call && pickle_.item(object, 0).text.starts_with(function);
  }

  Shape integers(const PickledObject& arguments, std::size_t index) const {
    const PickledObject& sequence = pickle_.item(arguments, index, Kind::Sequence);
    Shape values;
    for (std::size_t i = 0; i < sequence.items.size(); ++i)
      values.push_back(pickle_.item(sequence, i, Kind::Integer).integer);
    return values;
  }

  /// The arguments are the storage, the offset, the shape and the strides. Version 3 has the element type as
  /// its seventh.
  StoredTensor tensor(const PickledObject& call) const {
    const PickledObject& arguments = pickle_.item(call, 1);
    const StorageId id(pickle_, pickle_.item(arguments, 0, Kind::Persistent));
    const StoredType* type =
        is_call(call, "_rebuild_tensor_v3")
            ? find_stored_type(&StoredType::dtype, pickle_.item(arguments, 6, Kind::Global).text)
            : id.type;
    const auto storage = storages_.find(id.key);
    if (type == nullptr || storage == storages_.end()) fail("the storage {:?} is missing", id.key);
    return {*type, ByteReader(storage->second).skip(id.offset * size_of(id.type->bits)).rest(),
            pickle_.item(arguments, 1, Kind::Integer).integer, integers(arguments, 2),
            integers(arguments, 3)};
  }

  const Pickle& pickle_;
  const Storages& storages_;
  StateDict tensors_;
  std::size_t entries_ = 0;
};

/// The archive has one folder of any name, with "data.pkl", and with each storage as "data/KEY".
StateDict parse_archive(std::string_view file) {
  Storages records;
  Storages storages;
  for (const auto& [path, bytes] : stored_files(file)) {
    const std::string_view name = path.substr(path.find('/') + 1);
    (name.starts_with("data/") ? storages[name.substr(name.find('/') + 1)] : records[name]) = bytes;
  }
  if (records.contains("constants.pkl"))
    fail("it is a TorchScript program; export the model to ONNX, or save its state_dict()");
  if (!records.contains("data.pkl")) fail("it is a zip archive, and not one that PyTorch wrote; unpack it");
  if (records["byteorder"] == "big") fail("it was saved on a big-endian machine");
  ByteReader reader(records["data.pkl"]);
  return TensorCollector(read_pickle(reader, describes_tensors), storages).collect();
}

/// Three pickles hold a magic number, a version and the machine's traits. Then come the object, the keys of
/// its storages, and each storage after its count of elements.
StateDict parse_legacy(std::string_view file) {
  ByteReader reader(file);
  const auto next = [&] { return read_pickle(reader, describes_tensors); };
  if (const Pickle magic = next(); magic.objects[magic.root].kind != Kind::Integer)
    fail("it is a pickle that torch.save did not write");
  next();
  next();
  const Pickle pickle = next();
  std::map<std::string_view, std::size_t> element_sizes;
  for (const PickledObject& object : pickle.objects) {
    if (object.kind != Kind::Persistent) continue;
    const StorageId id(pickle, object);
    element_sizes[id.key] = size_of(id.type->bits);
  }
  const Pickle keys = next();
  const PickledObject& list = keys.objects[keys.root];
  Storages storages;
  for (std::size_t i = 0; i < list.items.size(); ++i) {
    const auto known = element_sizes.find(keys.item(list, i, Kind::Text).text);
    if (known == element_sizes.end()) fail("it lists a storage that no tensor uses");
    storages[known->first] = reader.take(reader.take<std::uint64_t>() * known->second);
  }
  return TensorCollector(pickle, storages).collect();
}

}  // namespace

bool looks_like_pytorch(std::string_view start) {
  const bool is_pickle = start.size() > 2 && start[0] == '\x80' && start[1] >= 2 && start[1] <= 5;
  return is_pickle || start.starts_with(kZipSignature);
}

StateDict parse_pytorch(std::string_view file) {
  return file.starts_with(kZipSignature) ? parse_archive(file) : parse_legacy(file);
}

}  // namespace impasto::weights
