#pragma once

#include <map>
#include <string>

#include "backends/vulkan/device/disk_cache.h"
#include "backends/vulkan/device/logical_device.h"
#include "backends/vulkan/shaders/parameters.h"

namespace impasto::vulkan {

/// A shader with the values of its specialisation constants.
struct Specialization {
  /// Sets a constant by its name in the shader. Several values go to the constants with the following IDs.
  struct Constant {
    Constant(std::string_view its_name, std::int64_t value)
        : name(its_name), values{static_cast<int>(value)} {}
    Constant(std::string_view its_name, std::vector<int> all) : name(its_name), values(std::move(all)) {}

    std::string_view name;
    std::vector<int> values;
    auto operator<=>(const Constant&) const = default;
  };

  Specialization& with(const std::vector<Constant>& more) {
    constants.insert(constants.end(), more.begin(), more.end());
    return *this;
  }

  std::string shader;
  std::vector<Constant> constants;
  int threads = shader::kDefaultThreads;
  /// The number of matrix products in its main loop, with which its time to compile grows.
  int unrolled_products = 0;
  auto operator<=>(const Specialization&) const = default;
};

/// Compiles and keeps a device's pipelines. All have one layout: a dynamic uniform buffer and the push
/// constants.
class Pipelines {
 public:
  /// The size of the largest parameter block.
  static constexpr std::uint32_t kParameterBytes = 2048;

  explicit Pipelines(const LogicalDevice& device);

  VkDescriptorSetLayout set_layout() const { return set_layout_.get(); }
  VkPipelineLayout layout() const { return layout_.get(); }

  /// Several threads may call it, and compile different pipelines at once.
  VkPipeline get(const Specialization& specialization);

  bool has_passed_test(Arithmetic arithmetic) const {
    return (tested_ >> static_cast<int>(arithmetic) & 1) != 0;
  }
  void set_passed_test(Arithmetic arithmetic) {
    tested_ |= 1 << static_cast<int>(arithmetic);
    has_changed_ = true;
  }
  /// Writes the cache to disk, if it has changed.
  void save();

 private:
  struct Module {
    Owned<VkShaderModule> handle;
    std::map<std::string_view, std::uint32_t> constant_ids;
  };
  struct Entry {
    std::mutex mutex;
    Owned<VkPipeline> pipeline;
  };

  const Module& module_named(const std::string& name);
  Owned<VkPipeline> compile(const Specialization& specialization);

  const LogicalDevice& device_;
  Owned<VkDescriptorSetLayout> set_layout_;
  Owned<VkPipelineLayout> layout_;
  DiskCache disk_;
  Owned<VkPipelineCache> cache_;
  std::uint8_t tested_ = 0;
  std::pair<std::uint8_t, std::size_t> saved_;  ///< The `tested_` and the size of the cache that are on disk.
  std::atomic<bool> has_changed_ = false;

  std::mutex mutex_;
  std::map<std::string, Module> modules_;
  std::map<Specialization, Entry> entries_;
};

}  // namespace impasto::vulkan
