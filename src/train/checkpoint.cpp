#include "train/checkpoint.h"

#include <zlib.h>

#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "base/text.h"
#include "platform/files.h"

namespace impasto::train {
namespace {

using Json = nlohmann::json;

constexpr std::uint32_t kVersion = 1;

struct Preamble {
  std::array<char, 8> signature{'I', 'M', 'P', 'A', 'S', 'T', 'O', 'C'};
  std::uint32_t version = kVersion;
  std::uint32_t header_bytes = 0;
};

template <class T>
std::span<std::byte> bytes_of(T& value) {
  return std::as_writable_bytes(std::span(&value, 1));
}

struct Checksum {
  void add(std::span<const std::byte> bytes) {
    if (!bytes.empty()) value = crc32_z(value, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
  }

  std::uint32_t value = 0;
};

/// Reads a file sequentially with bounds checks, and keeps a running CRC-32 of what it has read.
class CheckpointReader {
 public:
  explicit CheckpointReader(const std::filesystem::path& file) : input_(file) {}

  void require(std::uint64_t count, std::size_t size = 1) const {
    if (count > (input_.size() - offset_) / size) fail("it is cut off");
  }

  void read(std::span<std::byte> bytes) {
    require(bytes.size());
    input_.read(offset_, bytes);
    offset_ += bytes.size();
    checksum_.add(bytes);
  }

  void verify_checksum() {
    const std::uint32_t expected = checksum_.value;
    std::uint32_t stored = 0;
    read(bytes_of(stored));
    if (stored != expected) fail("it is damaged");
  }

 private:
  InputFile input_;
  std::uint64_t offset_ = 0;
  Checksum checksum_;
};

Json shapes_of(const NamedTensors& tensors) {
  Json shapes = Json::array();
  for (const auto& [name, tensor] : tensors) shapes.push_back(tensor.shape());
  return shapes;
}

Json read_header(CheckpointReader& reader) {
  constexpr std::uint32_t kMaxHeaderBytes = 1 << 24;
  Preamble preamble;
  reader.read(bytes_of(preamble));
  if (preamble.signature != Preamble().signature) fail("it is no checkpoint");
  if (preamble.version > kVersion)
    fail("it has version {}, and this Impasto reads up to {}", preamble.version, kVersion);
  if (preamble.header_bytes > kMaxHeaderBytes) fail("it is damaged");
  std::string text(preamble.header_bytes, ' ');
  reader.read(std::as_writable_bytes(std::span(text)));
  return Json::parse(text,
                     [](int depth, Json::parse_event_t /*event*/, Json& /*value*/) { return depth < 4; });
}

}  // namespace

void write_checkpoint(const std::filesystem::path& file, const Checkpoint& checkpoint) {
  const StepState& state = checkpoint.step_state;
  // The keys are part of the file format, even where a field has another name.
  const std::string header = Json{{"steps", state.steps},
                                  {"updates", state.updates},
                                  {"loss_scale", state.loss_scale},
                                  {"calm_steps", state.growth_tracker},
                                  {"note_bytes", checkpoint.note.size()},
                                  {"shapes", shapes_of(checkpoint.slots[0])}}
                                 .dump();
  AtomicFile output(file);
  Checksum checksum;
  const auto put = [&](std::span<const std::byte> bytes) {
    output.write(bytes);
    checksum.add(bytes);
  };
  Preamble preamble{.header_bytes = static_cast<std::uint32_t>(header.size())};
  put(bytes_of(preamble));
  put(std::as_bytes(std::span(header)));
  put(std::as_bytes(std::span(checkpoint.note)));
  put(std::as_bytes(std::span(checkpoint.losses)));
  for (const NamedTensors& slot : checkpoint.slots) {
    for (const auto& [name, tensor] : slot) put(tensor.bytes());
  }
  output.write(bytes_of(checksum.value));
  output.commit();
}

Checkpoint read_checkpoint(const std::filesystem::path& file, const NamedTensors& weights) try {
  CheckpointReader reader(file);
  const Json header = read_header(reader);
  if (header.at("shapes") != shapes_of(weights)) fail("it is for another network");
  Checkpoint checkpoint{.step_state = {header.at("loss_scale"), header.at("calm_steps"), header.at("steps"),
                                       header.at("updates")}};
  reader.require(header.at("note_bytes"));
  reader.require(checkpoint.step_state.steps, sizeof(Losses));
  checkpoint.note.resize(header.at("note_bytes"));
  checkpoint.losses.resize(checkpoint.step_state.steps);
  reader.read(std::as_writable_bytes(std::span(checkpoint.note)));
  reader.read(std::as_writable_bytes(std::span(checkpoint.losses)));
  for (NamedTensors& slot : checkpoint.slots) {
    for (const auto& [name, like] : weights)
      reader.read((slot[name] = Tensor(DataType::Float32, like.shape())).bytes());
  }
  reader.verify_checksum();
  return checkpoint;
} catch (const Json::exception&) {
  fail("cannot resume from {}: it is damaged", utf8(file));
} catch (const Error& error) {
  fail("cannot resume from {}: {}", utf8(file), error.what());
}

}  // namespace impasto::train
