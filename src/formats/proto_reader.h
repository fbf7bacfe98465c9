#pragma once

#include <algorithm>
#include <cstdint>
#include <protozero/pbf_reader.hpp>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace impasto {

/// Reads the fields of a protobuf message. protozero only asserts that a field has the expected wire type.
/// This class throws a `protozero::exception` instead, as for any other corruption.
class ProtoReader {
 public:
  explicit ProtoReader(std::span<const std::byte> bytes)
      : bytes_(bytes), reader_(reinterpret_cast<const char*>(bytes.data()), bytes.size()) {}

  /// Returns the bytes of the whole message.
  std::span<const std::byte> bytes() const { return bytes_; }

  /// Advances to the next field, skipping the current one if it was not read. Returns false at the end.
  bool next() {
    if (is_unread_) reader_.skip();
    field_start_ = position();
    return is_unread_ = reader_.next();
  }
  template <class Field>
  Field field() const {
    return static_cast<Field>(reader_.tag());
  }

  std::int64_t integer() { return expect(Wire::varint).get_int64(); }
  float float32() { return expect(Wire::fixed32).get_float(); }
  std::string text() { return expect(Wire::length_delimited).get_string(); }
  std::span<const std::byte> data() {
    const protozero::data_view view = expect(Wire::length_delimited).get_view();
    return std::as_bytes(std::span(view.data(), view.size()));
  }
  ProtoReader message() { return ProtoReader(data()); }
  /// Returns the encoded bytes of the current field, including its tag.
  std::span<const std::byte> whole_field() {
    if (std::exchange(is_unread_, false)) reader_.skip();
    return bytes_.subspan(field_start_, position() - field_start_);
  }

  /// These append a repeated numeric field, which may be packed or unpacked.
  void append_to(std::vector<std::int64_t>& values) {
    if (!is_packed()) return values.push_back(integer());
    for (const std::int64_t value : expect(Wire::length_delimited).get_packed_int64())
      values.push_back(value);
  }
  void append_to(std::vector<float>& values) {
    if (!is_packed()) return values.push_back(float32());
    append_packed(values);
  }
  void append_to(std::vector<double>& values) {
    if (!is_packed()) return values.push_back(expect(Wire::fixed64).get_double());
    append_packed(values);
  }

 private:
  using Wire = protozero::pbf_wire_type;

  std::size_t position() const { return bytes_.size() - reader_.length(); }
  bool is_packed() const { return reader_.has_wire_type(Wire::length_delimited); }

  protozero::pbf_reader& expect(Wire wire) {
    if (!reader_.has_wire_type(wire)) throw protozero::unknown_pbf_wire_type_exception();
    is_unread_ = false;
    return reader_;
  }

  template <class Float>
  void append_packed(std::vector<Float>& values) {
    const std::span<const std::byte> packed = data();
    if (packed.size() % sizeof(Float) != 0) throw protozero::invalid_length_exception();
    values.resize(values.size() + packed.size() / sizeof(Float));
    std::ranges::copy(packed, std::as_writable_bytes(std::span(values)).last(packed.size()).begin());
  }

  std::span<const std::byte> bytes_;
  protozero::pbf_reader reader_;
  std::size_t field_start_ = 0;
  bool is_unread_ = false;
};

/// Reads a `StringStringEntryProto`.
inline std::pair<std::string, std::string> read_entry(ProtoReader message) {
  enum class Field { Key = 1, Value = 2 };
  std::pair<std::string, std::string> entry;
  while (message.next()) {
    if (message.field<Field>() == Field::Key) entry.first = message.text();
    if (message.field<Field>() == Field::Value) entry.second = message.text();
  }
  return entry;
}

}  // namespace impasto
