#include "media/video/journal.h"

#include <zlib.h>

#include <array>
#include <nlohmann/json.hpp>

#include "base/elements.h"
#include "base/fail.h"
#include "base/shape.h"
#include "base/text.h"

namespace impasto::video {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;

constexpr int kJournalVersion = 1;
constexpr const char* kCheckpointName = "checkpoint";
constexpr const char* kNextCheckpointName = "checkpoint.next";

/// A frame's record starts with its timestamp, its duration, its flags, and the sizes of the two parts that
/// follow.
using RecordHeader = std::array<std::int64_t, 5>;

/// Returns a text that changes with the file's content. A film would take minutes to read, so one of more
/// than `max_blocks` megabytes is sampled, and its time of modification counts too.
std::string fingerprint(const fs::path& path, std::uint64_t max_blocks) {
  constexpr std::uint64_t kBlockBytes = 1 << 20;
  InputFile file(path);
  const bool is_sampled = file.size() > max_blocks * kBlockBytes;
  std::vector<std::byte> block;
  uLong checksum = 0;
  for (std::uint64_t i = 0; i < max_blocks && i * kBlockBytes < file.size(); ++i) {
    const std::uint64_t offset = i * (is_sampled ? file.size() / max_blocks : kBlockBytes);
    block.resize(std::min(kBlockBytes, file.size() - offset));
    file.read(offset, block);
    checksum = crc32_z(checksum, reinterpret_cast<const Bytef*>(block.data()), block.size());
  }
  return fmt::format("{} {:x} {}", file.size(), checksum,
                     is_sampled ? fs::last_write_time(path).time_since_epoch().count() : 0);
}

std::string input_fingerprint(const fs::path& input) {
  constexpr std::uint64_t kMaxBlocks = 256;
  if (!is_sequence(input)) return fingerprint(input, kMaxBlocks);
  uLong checksum = 0;
  for (const auto& [number, file] : sequence_files(input)) {
    const std::string text = fmt::format("{} {}\n", number, fingerprint(file, 0));
    checksum = crc32_z(checksum, reinterpret_cast<const Bytef*>(text.data()), text.size());
  }
  return std::to_string(checksum);
}

Json tensor_to_json(const Tensor& tensor) {
  const auto* bytes = reinterpret_cast<const std::uint8_t*>(tensor.bytes().data());
  return {{"type", name_of(tensor.type())},
          {"shape", tensor.shape()},
          {"bytes", Json::binary(std::vector(bytes, bytes + tensor.bytes().size()))}};
}

Tensor tensor_from_json(const Json& json) {
  const auto name = json.at("type").get<std::string>();
  const std::optional<DataType> type = find_type([&](DataType each) { return name_of(each) == name; });
  const auto shape = json.at("shape").get<Shape>();
  const std::span bytes = std::as_bytes(std::span<const std::uint8_t>(json.at("bytes").get_binary()));
  if (!type || element_count(shape) * size_of(*type) != bytes.size()) fail("a tensor is malformed");
  Tensor tensor(*type, shape);
  std::ranges::copy(bytes, tensor.bytes().begin());
  return tensor;
}

void flush(const fs::path& path) {
  if (!flush_to_disk(path)) fail("cannot write {}: {}", utf8(path), last_system_error());
}

}  // namespace

Journal::Journal(const fs::path& input, const fs::path& output, const JobIdentity& job)
    : output_(output), folder_(fs::path(output) += ".resume") {
  if (input == "-" || output == "-" || is_pipe(input) || is_pipe(output))
    fail("a video that goes through a pipe cannot be resumed");
  std::map<std::string, std::string> facts = job.settings;
  facts["the input"] = input_fingerprint(input);
  for (std::size_t i = 0; i < job.files.size(); ++i)
    facts[fmt::format("file {}", i)] = fingerprint(job.files[i], /*max_blocks=*/4096);

  std::error_code error;
  if (!fs::exists(folder_ / kCheckpointName, error)) {
    facts_ = std::move(facts);
    fs::create_directories(folder_, error);
    if (error) fail("cannot write {}: {}", utf8(folder_), error.message());
    return;
  }
  load();
  // A setting is named before a file, since another setting often means another file.
  for (const bool is_file : {false, true}) {
    for (const auto& [name, value] : facts) {
      if (name.starts_with("file ") != is_file || (facts_.contains(name) && facts_[name] == value)) continue;
      refuse(fmt::format("{} has changed", is_file ? utf8(job.files[std::stoi(name.substr(5))]) : name));
    }
    for (const auto& [name, value] : facts_) {
      if (name.starts_with("file ") == is_file && !name.starts_with('.') && !facts.contains(name))
        refuse(fmt::format("{} is no longer given", is_file ? "a file" : name));
    }
  }
}

Journal::~Journal() {
  open_segment_.reset();
  std::error_code is_not_empty;
  fs::remove(folder_, is_not_empty);
}

void Journal::load() {
  InputFile file(folder_ / kCheckpointName);
  std::vector<std::uint8_t> bytes(file.size());
  file.read(0, std::as_writable_bytes(std::span(bytes)));
  int version = 0;
  try {
    const Json json = Json::from_cbor(bytes);
    version = json.at("version");
    facts_ = json.at("facts");
    segment_sizes_ = json.at("segments").get<std::vector<std::uint64_t>>();
    checkpoint_ = {json.at("frames"), json.at("last_pts"), json.at("seconds")};
    for (const Json& tensor : json.at("state")) checkpoint_.state.push_back(tensor_from_json(tensor));
  } catch (const std::exception&) {
    if (version <= kJournalVersion) refuse("its checkpoint is damaged");
  }
  if (version > kJournalVersion) refuse("a newer Impasto has started it");
  for (std::size_t i = 0; i < segment_sizes_.size(); ++i) {
    if (std::error_code missing; fs::file_size(segment_path(i), missing) != segment_sizes_[i])
      refuse(fmt::format("{} is missing or damaged", utf8(segment_path(i))));
  }
}

void Journal::require(const std::string& name, const std::string& value) {
  // The dot sets these facts apart from those that the constructor compares.
  if (facts_.try_emplace('.' + name, value).first->second != value) refuse(name + " has changed");
}

fs::path Journal::segment_path(std::size_t index) const {
  return folder_ / fmt::format("{:06}.segment", index);
}

void Journal::refuse(const std::string& cause) const {
  fail("cannot resume {}: {}; run it as before, or delete {} to start again", utf8(output_), cause,
       utf8(folder_));
}

void Journal::append(const EncodedFrame& frame) {
  if (!open_segment_) open_segment_.emplace(segment_path(segment_sizes_.size()));
  const RecordHeader header{frame.pts, frame.duration, frame.flags, std::ssize(frame.bytes),
                            std::ssize(frame.side_data)};
  open_segment_->write(std::as_bytes(std::span(header)));
  open_segment_->write(std::as_bytes(std::span(frame.bytes)));
  open_segment_->write(std::as_bytes(std::span(frame.side_data)));
}

void Journal::commit(Checkpoint checkpoint) {
  if (open_segment_) {
    const fs::path path = segment_path(segment_sizes_.size());
    open_segment_->commit(AtomicFile::IfBlocked::Discard);
    open_segment_.reset();
    flush(path);
    segment_sizes_.push_back(InputFile(path).size());
  }
  checkpoint_ = std::move(checkpoint);
  Json json{{"version", kJournalVersion},
            {"facts", facts_},
            {"segments", segment_sizes_},
            {"frames", checkpoint_.frames},
            {"last_pts", checkpoint_.last_pts},
            {"seconds", checkpoint_.seconds},
            {"state", Json::array()}};
  for (const Tensor& tensor : checkpoint_.state) json["state"].push_back(tensor_to_json(tensor));
  const std::vector<std::uint8_t> bytes = Json::to_cbor(json);
  AtomicFile next(folder_ / kNextCheckpointName);
  next.write(std::as_bytes(std::span(bytes)));
  next.commit(AtomicFile::IfBlocked::Discard);
  flush(folder_ / kNextCheckpointName);
  flush(folder_);
  if (!replace_file(folder_ / kNextCheckpointName, folder_ / kCheckpointName))
    fail("cannot write {}: {}", utf8(folder_ / kCheckpointName), last_system_error());
  flush(folder_);
}

void Journal::replay(const std::function<void(const EncodedFrame&)>& use, Reading reading) const {
  std::string body;
  for (std::size_t index = 0; index < segment_sizes_.size(); ++index) {
    InputFile file(segment_path(index));
    if (file.size() != segment_sizes_[index]) refuse("another run has written to it meanwhile");
    for (std::uint64_t offset = 0; offset < file.size();) {
      RecordHeader header{};
      file.read(offset, std::as_writable_bytes(std::span(header)));
      offset += sizeof(header);
      const auto [pts, duration, flags, size, side_size] = header;
      const auto left = static_cast<std::int64_t>(file.size() - offset);
      if (size < 0 || side_size < 0 || size > left || side_size > left - size)
        refuse(fmt::format("{} is damaged", utf8(segment_path(index))));
      EncodedFrame frame{pts, duration, flags};
      if (reading == Reading::Whole) {
        body.resize(size + side_size);
        file.read(offset, std::as_writable_bytes(std::span(body)));
        frame.bytes = std::string_view(body).substr(0, size);
        frame.side_data = std::string_view(body).substr(size);
      }
      use(frame);
      offset += size + side_size;
    }
  }
}

void Journal::remove() {
  std::error_code ignored;
  for (const char* name : {kCheckpointName, kNextCheckpointName}) fs::remove(folder_ / name, ignored);
  for (std::size_t index = 0; index <= segment_sizes_.size(); ++index)
    fs::remove(segment_path(index), ignored);
}

}  // namespace impasto::video
