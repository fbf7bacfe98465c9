#include "backends/vulkan/device/pipelines.h"

#include <algorithm>
#include <stdexcept>

#include "backends/vulkan/device/spirv.h"
#include "backends/vulkan/shaders/embedded.h"

namespace impasto::vulkan {

Pipelines::Pipelines(const LogicalDevice& device) : device_(device), disk_(device.gpu()) {
  const VkDescriptorSetLayoutBinding binding{0, VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER_DYNAMIC, 1,
                                             VK_SHADER_STAGE_COMPUTE_BIT};
  set_layout_ = device.create(device.vkCreateDescriptorSetLayout, device.vkDestroyDescriptorSetLayout,
                              {.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
                               .bindingCount = 1,
                               .pBindings = &binding});
  VkDescriptorSetLayout set = set_layout_.get();
  const VkPushConstantRange constants{VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof(shader::PushConstants)};
  layout_ = device.create(device.vkCreatePipelineLayout, device.vkDestroyPipelineLayout,
                          {.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                           .setLayoutCount = 1,
                           .pSetLayouts = &set,
                           .pushConstantRangeCount = 1,
                           .pPushConstantRanges = &constants});
  const CachedState state = disk_.read();
  tested_ = state.tested;
  saved_ = {tested_, state.pipelines.size()};
  cache_ = device.create(device.vkCreatePipelineCache, device.vkDestroyPipelineCache,
                         {.sType = VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO,
                          .initialDataSize = state.pipelines.size(),
                          .pInitialData = state.pipelines.data()});
}

const Pipelines::Module& Pipelines::module_named(const std::string& name) {
  const std::scoped_lock lock(mutex_);
  if (const auto known = modules_.find(name); known != modules_.end()) return known->second;
  const auto shader = std::ranges::find(embedded_shaders(), name, &EmbeddedShader::name);
  if (shader == embedded_shaders().end()) throw std::logic_error("there is no shader " + name);
  const std::span words(reinterpret_cast<const std::uint32_t*>(shader->spirv.data()),
                        shader->spirv.size() / 4);
  std::vector code(words.begin(), words.end());
  if (name.find("_float16") != std::string::npos) {
    if (device_.gpu().can_round_fp16_to_nearest) add_fp16_control(code, kRoundingModeRte);
    if (device_.gpu().can_preserve_fp16_denormals) add_fp16_control(code, kDenormPreserve);
  }
  const VkShaderModuleCreateInfo info{.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                      .codeSize = std::span(code).size_bytes(),
                                      .pCode = code.data()};
  return modules_[name] = {device_.create(device_.vkCreateShaderModule, device_.vkDestroyShaderModule, info),
                           constant_ids_of(words)};
}

Owned<VkPipeline> Pipelines::compile(const Specialization& specialization) {
  const Module& module = module_named(specialization.shader);
  std::vector<VkSpecializationMapEntry> entries;
  std::vector<int> values;
  const auto set = [&](std::uint32_t id, int value) {
    entries.push_back({id, static_cast<std::uint32_t>(values.size() * sizeof(int)), sizeof(int)});
    values.push_back(value);
  };
  set(0, specialization.threads);  // The workgroup's size has no name.
  set(module.constant_ids.at("kThreads"), specialization.threads);
  if (const auto rounds = module.constant_ids.find("kRoundsToNearest"); rounds != module.constant_ids.end())
    set(rounds->second, device_.gpu().can_round_fp16_to_nearest);
  for (const auto& [name, given] : specialization.constants) {
    const auto id = module.constant_ids.find(name);
    if (id == module.constant_ids.end())
      throw std::logic_error(specialization.shader + " has no constant " + std::string(name));
    for (std::uint32_t i = 0; i < given.size(); ++i) set(id->second + i, given[i]);
  }

  const VkSpecializationInfo constants{static_cast<std::uint32_t>(entries.size()), entries.data(),
                                       values.size() * sizeof(int), values.data()};
  const VkPipelineShaderStageRequiredSubgroupSizeCreateInfo subgroups{
      VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO, nullptr,
      static_cast<std::uint32_t>(device_.gpu().subgroup_size)};
  VkComputePipelineCreateInfo info{.sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
                                   .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                                             .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                                             .module = module.handle.get(),
                                             .pName = "main",
                                             .pSpecializationInfo = &constants},
                                   .layout = layout_.get()};
  if (specialization.shader.ends_with("_matrices")) {
    info.stage.pNext = &subgroups;
    info.stage.flags = VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT;
  }
  VkPipeline pipeline = nullptr;
  check(device_.vkCreateComputePipelines(device_.handle(), cache_.get(), 1, &info, nullptr, &pipeline),
        "compiling the shader " + specialization.shader);
  has_changed_ = true;
  return device_.own(pipeline, device_.vkDestroyPipeline);
}

VkPipeline Pipelines::get(const Specialization& specialization) {
  device_.require_usable();
  std::unique_lock all(mutex_);
  Entry& entry = entries_[specialization];
  all.unlock();
  const std::scoped_lock own(entry.mutex);
  if (!entry.pipeline) entry.pipeline = compile(specialization);
  return entry.pipeline.get();
}

void Pipelines::save() {
  if (!has_changed_.exchange(false)) return;
  const std::scoped_lock lock(mutex_);
  std::size_t bytes = 0;
  device_.vkGetPipelineCacheData(device_.handle(), cache_.get(), &bytes, nullptr);
  if (std::exchange(saved_, {tested_, bytes}) == std::pair(tested_, bytes)) return;
  CachedState state{tested_, std::string(bytes, '\0')};
  if (device_.vkGetPipelineCacheData(device_.handle(), cache_.get(), &bytes, state.pipelines.data()) <
      VK_SUCCESS)
    return;
  state.pipelines.resize(bytes);
  disk_.write(state);
}

}  // namespace impasto::vulkan
