#include "parsers.h"

#include <algorithm>
#include <fstream>
#include <sstream>

#include "base/shape.h"
#include "formats/architectures/from_weights.h"
#include "formats/pict.h"
#include "impasto/media.h"
#include "impasto/network.h"
#include "impasto/npy.h"
#include "impasto/scenes.h"
#include "impasto/video.h"
#include "media/pictures/bytes.h"
#include "media/pictures/codecs.h"
#include "media/pictures/exif.h"
#include "media/pictures/png_chunks.h"
#include "osc.h"
#include "scenes/files/formats.h"
#include "scratch_folder.h"
#include "train/checkpoint.h"
#include "train/data/idx.h"
#include "train/model_bytes.h"

namespace impasto::fuzz {
namespace {

namespace fs = std::filesystem;
using namespace std::string_literals;
using Files = std::vector<std::string>;

fs::path scratch(const char* name) {
  static const ScratchFolder kFolder;
  return kFolder.path() / name;
}

fs::path as_file(const char* name, std::string_view bytes) {
  fs::remove(scratch(name));  // Overwriting would wait for the disk.
  std::ofstream(scratch(name), std::ios::binary) << bytes;
  return scratch(name);
}

std::string bytes_in(const fs::path& file) {
  return (std::ostringstream() << std::ifstream(file, std::ios::binary).rdbuf()).str();
}

const Device& cpu_device() {
  static const Device kDevice("cpu", 1);
  return kDevice;
}

/// Loads a model and plans it for random inputs, and runs it if that is cheap.
void read_model(std::string_view bytes) {
  constexpr std::int64_t kMaxElements = 1 << 18;
  constexpr double kMaxWork = 1e7;
  const Model model = Model::from_bytes(std::as_bytes(std::span(bytes)));
  NamedTensors inputs;
  Rng rng(bytes.size());
  std::int64_t elements = 0;
  for (TensorInfo input : model.info().inputs) {
    std::ranges::replace(input.shape, TensorInfo::kAnySize, 3);
    if (elements += element_count(input.shape); elements > kMaxElements) return;
    Tensor noise(DataType::Float32, input.shape);
    rng.fill(noise.values<float>(), -2, 6);
    inputs[input.name] = noise.converted(input.type);
  }
  Session session(model, cpu_device(), {.memory_limit = std::size_t{64} << 20});
  const PlanInfo& plan = session.prepare(inputs);
  double work = 0;
  for (const StepInfo& step : plan.steps) work += step.flops + step.bytes;
  if (work < kMaxWork && plan.tiles == 0) session.run(inputs);
}

Files sample_models() {
  using enum Network::Activation;
  Network network({2, 6, 6});
  const Network::Layer x = network.activate(network.convolution(network.input(), 4, {.stride = 2}), PRelu);
  const Network::Layer y = network.join(network.pixel_shuffle(network.instance_norm(x), 2),
                                        network.transposed_convolution(x, 1, {.taps = 4, .stride = 2}));
  const Network::Layer scores = network.dense(network.average_pool(network.max_pool(y), 3), 2);
  return {train::model_bytes("a.onnx", network.build(network.enlarge(y, 2))),
          train::model_bytes("a.onnx", network.build(network.activate(scores, Softmax)))};
}

/// Builds the graph from weights, which is as far as a file can steer the program before it is a model.
void read_weights(std::string_view bytes) { graph_from_weights(bytes); }

/// These make the smallest Compact network, with one channel.
constexpr const char* kWeightNames[] = {"body.0.weight", "body.1.weight", "body.2.weight"};
const std::string kOneFloat = "\0\0\x80\x3f"s;

std::string little_endian(std::uint64_t number, int size) {
  std::string bytes = big_endian(number, size);
  std::ranges::reverse(bytes);
  return bytes;
}

Files sample_safetensors() {
  std::string header = R"({"__metadata__":{"a":"b"})";
  for (const char* name : kWeightNames)
    header += fmt::format(R"(,"{}":{{"dtype":"F32","shape":[1,1,1,1],"data_offsets":[0,4]}})", name);
  return {little_endian(header.size() + 1, 8) + header + "}" + kOneFloat};
}

Files sample_pytorch() {
  const auto text = [](const std::string& value) { return "X" + little_endian(value.size(), 4) + value; };
  std::string pickle = "\x80\2}" + text("params") + "ccollections\nOrderedDict\nq\1)R(";
  for (const char* name : kWeightNames) {
    pickle += text(name) + "ctorch._utils\n_rebuild_tensor_v2\n((" + text("storage") +
              "ctorch\nFloatStorage\n" + text("0") + text("cpu") + "K\1tQK\0(K\1K\1K\1K\1tq\2h\2\x89h\1)RtR"s;
  }
  pickle += "us.";
  const std::string legacy = "\x80\2K\1.\x80\2K\1.\x80\2}." + pickle + "\x80\2]" + text("0") + "a." +
                             little_endian(1, 8) + kOneFloat;

  std::string archive;
  std::string directory;
  for (const auto& [name, content] : {std::pair("a/data.pkl"s, pickle), {"a/data/0", kOneFloat}}) {
    const std::string fields = std::string(14, '\0') + little_endian(content.size(), 4) +
                               little_endian(content.size(), 4) + little_endian(name.size(), 4);
    directory += "PK\1\2\0\0"s + fields + std::string(10, '\0') + little_endian(archive.size(), 4) + name;
    archive += "PK\3\4" + fields + name + content;
  }
  return {legacy, archive + directory + "PK\5\6" + std::string(12, '\0') + little_endian(archive.size(), 6)};
}

Files sample_arrays() {
  write_npy(scratch("a.npy"), Tensor(DataType::Float16, {2, 3}));
  return {bytes_in(scratch("a.npy")),
          "\x93NUMPY\2\0\x3a\0\0\0{'descr': '>i2', 'fortran_order': True, 'shape': (2, 2), }abcdefgh"s};
}

void read_video(std::string_view bytes) {
  if (!bytes.starts_with("YUV4MPEG2")) throw Error("this would be FFmpeg's to read");
  VideoReader reader(as_file("a.y4m", bytes));
  for (int frame = 0; frame < 3 && reader.next(); ++frame) reader.pixels();
}

Files sample_videos() {
  return {"YUV4MPEG2 W2 H2 F25:1 Ip A1:1 C420jpeg\nFRAME\n123456FRAME\nabcdef",
          "YUV4MPEG2 W1 H1 F30000:1001 It C444p10 XCOLORRANGE=FULL\nFRAME\n1\1002\1003\100"};
}

/// Reads a picture and writes it in each format, since its XMP, IPTC and colour tags are parsed on writing.
void copy_picture(std::string_view bytes) {
  constexpr std::int64_t kMaxSamples = 1 << 16;
  Picture picture = read_whole_picture(as_file("picture", bytes));
  if (picture.pixels.count() > kMaxSamples) return;
  picture.original_width *= 2;
  for (const char* name : {"copy.png", "copy.jpg", "copy.webp"}) {
    fs::remove(scratch(name));
    write_picture(scratch(name), picture);
  }
  if (picture.is_cut_off) throw Error("it is cut off");
}

/// Recomputes a PNG file's CRCs, so that a mutation gets past the CRC check.
std::string with_fixed_crcs(std::string_view file) {
  ByteCursor cursor{file};
  std::string fixed(cursor.take(kPngSignature.size()));
  for (ByteCursor next = cursor; next.rest.size() >= 12; cursor = next) {
    const std::uint32_t size = next.take_big_endian(4);
    const std::string_view type = next.take(4);
    if (size > next.rest.size()) break;
    fixed += png_chunk(type, next.take(size));
    next.take(4);
  }
  return fixed.append(cursor.rest);
}

Files sample_pictures(const char* name) {
  Picture picture{Tensor(DataType::UInt8, {4, 6, 4})};
  picture.png_chunks["gAMA"] = bytes_of("\0\1\0\0"s);
  picture.photoshop_resources = "8BIM\4\4\0\0\0\0\0\x08\x1C\2\x19\0\3sea"s;
  picture.xmp = "<r:RDF xmlns:r='r'><r:D xmlns:t='http://ns.adobe.com/tiff/1.0/' t:ImageWidth='6'/></r:RDF>";
  picture.texts = {{"Title", "a pier"}, {.text = "low tide"}};
  picture.resolution = Resolution{300, 300};
  picture.animation = {{picture.pixels}, {{}, {}}};
  write_picture(scratch(name), picture);
  return {bytes_in(scratch(name))};
}

void read_small_picture(std::string_view bytes) {
  // A run-length bitmap of a few bytes may rightly be huge.
  ByteCursor size{bytes.substr(std::min<std::size_t>(bytes.size(), 18))};
  if (size.take_little_endian(4) > 1000 || size.take_little_endian(4) + 1000 > 2000)
    throw Error("it is too large for a test");
  decode_bmp(bytes, {});
}

Files sample_bitmaps() {
  write_picture(scratch("a.bmp"), {Tensor(DataType::UInt8, {2, 3, 4})});
  std::string runs = "BM" + std::string(8, '\0');
  for (const std::uint32_t field : {62, 40, 4, 2, 0x40001, 2, 0, 0, 0, 2, 0, 0x102030, 0x405060})
    runs += little_endian(field, 4);
  return {bytes_in(scratch("a.bmp")), runs + "\2\x01\0\2\1\0\0\0\0\4\x01\x10\0\1"s};
}

void read_tiff_tags(std::string_view bytes) {
  if (exif_of_tiff(bytes).empty()) throw Error("it has no tags");
}

Files sample_tiff_tags() {
  // The first directory points at an EXIF directory with the ISO speed.
  return {"II*\0\x08\0\0\0\1\0\x69\x87\4\0\1\0\0\0\x16\0\0\0\1\0\x27\x88\3\0\1\0\0\0\x64\0\0\0"s};
}

const NamedTensors& learned_weights() {
  static const NamedTensors kWeights{{"a", Tensor(DataType::Float32, {2, 3})},
                                     {"b", Tensor(DataType::Float32, {})}};
  return kWeights;
}

Files sample_checkpoints() {
  train::Checkpoint checkpoint{.note = "a note", .losses = {{1, 2, 3}}};
  checkpoint.step_state.steps = 1;
  checkpoint.slots.fill(learned_weights());
  write_checkpoint(scratch("a.checkpoint"), checkpoint, sample_models()[0]);
  return {bytes_in(scratch("a.checkpoint"))};
}

Mesh tetrahedron() {
  const std::vector<Vector3> corners{{0, 0, 0}, {1, 0, 0}, {0, 1, 0}, {0, 0, 1}};
  return {corners, corners, corners, {{0, 2, 1}, {0, 1, 3}, {0, 3, 2}, {1, 2, 3}}};
}

void use_mesh(const Mesh& mesh) {
  scenes::check_mesh(mesh);
  // A static queue could still be at work when the process exits, which deadlocks on Windows.
  const Queue queue(cpu_device());
  Points points(queue, {.cloud = mesh});
  points.step();
  points.mesh();
}

Files sample_clouds() {
  return {scenes::format_ply(tetrahedron()),
          "ply\nformat ascii 1.0\nelement vertex 2\nproperty double x\nproperty short y\nproperty float z\n"
          "element face 1\nproperty list uchar int vertex_index\nend_header\n0 0 0\n1 2 3\n3 0 1 0\n"};
}

constexpr Parser kParsers[] = {
    {"onnx", read_model, sample_models},
    {"pict", [](std::string_view bytes) { parse_pict(std::as_bytes(std::span(bytes))); },
     [] { return Files{write_pict(blank_generator(1))}; }},
    {"pytorch", read_weights, sample_pytorch},
    {"safetensors", read_weights, sample_safetensors},
    {"npy", [](std::string_view bytes) { read_npy(as_file("a.npy", bytes)); }, sample_arrays},
    {"cube", [](std::string_view bytes) { read_lut(as_file("a.cube", bytes)); },
     [] {
       return Files{
           "TITLE \"a\"\nLUT_3D_SIZE 2\nDOMAIN_MIN 0 0 0\n0 0 0\n1 0 0\n0 1 0\n1 1 0\n0 0 1\n1 0 1\n0 1 1\n1 "
           "1 1\n",
           "LUT_1D_SIZE 3\nLUT_1D_INPUT_RANGE 0 2\n0 0 0\n0.7 0.6 0.5\n1 1 1\n"};
     }},
    {"png", [](std::string_view bytes) { copy_picture(with_fixed_crcs(bytes)); },
     [] { return sample_pictures("a.png"); }},
    {"jpeg", copy_picture, [] { return sample_pictures("a.jpg"); }},
    {"webp", copy_picture, [] { return sample_pictures("a.webp"); }},
    {"bmp", read_small_picture, sample_bitmaps},
    {"tiff_tags", read_tiff_tags, sample_tiff_tags},
    {"y4m", read_video, sample_videos},
    {"osc", [](std::string_view bytes) { viewer::parse_osc(bytes); },
     [] {
       return Files{"/hue\0\0\0\0,fiT\0\0\0\0abcdefgh"s, "#bundle\0timetag.\0\0\0\x10/mm\0,d\0\0ghijklmn"s};
     }},
    {"idx", [](std::string_view bytes) { train::read_idx(as_file("a.idx", bytes)); },
     [] { return Files{"\0\0\x08\2\0\0\0\2\0\0\0\3abcdef"s}; }},
    {"checkpoint",
     [](std::string_view bytes) {
       train::read_checkpoint(as_file("a.checkpoint", bytes), learned_weights());
     },
     sample_checkpoints},
    {"checkpoint_as_model", read_model, sample_checkpoints},
    {"ply", [](std::string_view bytes) { use_mesh(scenes::parse_ply(bytes)); }, sample_clouds},
    {"obj", [](std::string_view bytes) { use_mesh(scenes::parse_obj(bytes)); },
     [] { return Files{scenes::format_obj(tetrahedron())}; }},
    {"gltf", [](std::string_view bytes) { use_mesh(scenes::parse_gltf(bytes, scratch("absent"), {})); },
     [] {
       return Files{scenes::format_gltf(tetrahedron(), false), scenes::format_gltf(tetrahedron(), true)};
     }}};

}  // namespace

bool Parser::accepts(std::string_view bytes) const {
  try {
    read(bytes);
    return true;
  } catch (const Error&) {
    return false;
  }
}

std::span<const Parser> parsers() { return kParsers; }

}  // namespace impasto::fuzz
