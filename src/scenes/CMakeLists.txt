find_package(glm REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(IMPASTO_GLTF REQUIRED IMPORTED_TARGET tinygltf)

add_library(impasto_scenes STATIC
  crowd.cpp
  dendrite.cpp
  device_context.cpp
  geometry.cpp
  growth_domain.cpp
  island.cpp
  mesh_interior.cpp
  points.cpp
  renderer.cpp
  scene.cpp
  skin.cpp
  surface.cpp
  trails.cpp
  uniform_grid.cpp
  vectors.cpp
  voxels.cpp
  files/accessors.cpp
  files/gltf_reader.cpp
  files/gltf_writer.cpp
  files/mesh_files.cpp
  files/obj.cpp
  files/ply.cpp)
target_include_directories(impasto_scenes PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(impasto_scenes PUBLIC impasto
                      PRIVATE fmt::fmt $<BUILD_INTERFACE:glm::glm> $<BUILD_INTERFACE:nlohmann_json::nlohmann_json> PkgConfig::IMPASTO_GLTF)
# Without fused multiply-adds, every device rounds alike, and a seed grows the same dendrite on all.
target_compile_options(impasto_scenes PRIVATE
                       "$<$<COMPILE_LANGUAGE:CXX>:${AS_GCC}-ffp-contract=off;${AS_GCC}-fno-math-errno;${AS_GCC}-fno-trapping-math>")

if(IMPASTO_HAS_CUDA)
  target_sources(impasto_scenes PRIVATE loops.cu)
  # 20012 is about the annotations on GLM's defaulted constructors.
  target_compile_options(impasto_scenes PRIVATE
                         "$<$<COMPILE_LANGUAGE:CUDA>:${IMPASTO_CUDA_FLAGS};--fmad=false;--diag-suppress=20012>")
  target_link_libraries(impasto_scenes PRIVATE impasto_cuda_runtime)
endif()
