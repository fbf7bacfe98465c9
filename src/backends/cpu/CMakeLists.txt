find_package(hwy REQUIRED)

# Each of these is compiled once for every instruction set; see simd/routines.h.
set(simd_sources amx.cpp chain.cpp dots.cpp movement.cpp products.cpp random.cpp reductions.cpp routines.cpp
                 warp.cpp windows.cpp winograd.cpp words.cpp)
list(TRANSFORM simd_sources PREPEND simd/)
set(convolution_sources amx.cpp convolution.cpp depthwise.cpp direct.cpp dots.cpp finisher.cpp planar.cpp
                        reader.cpp taps.cpp tiled_kernel.cpp tiling.cpp weights.cpp winograd.cpp winograd_plan.cpp)
list(TRANSFORM convolution_sources PREPEND convolution/)

target_sources(impasto PRIVATE ${simd_sources} ${convolution_sources} attention.cpp blocks.cpp box.cpp
                               correlation.cpp cpu_backend.cpp elementwise.cpp evaluator.cpp indexing.cpp lines.cpp
                               matmul.cpp pad.cpp panel_product.cpp random.cpp reduce.cpp separable.cpp
                               statistics.cpp transpose.cpp warp.cpp)
target_link_libraries(impasto PRIVATE hwy::hwy)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(targets -mssse3 "-DHWY_DISABLED_TARGETS=(~(HWY_AVX3|HWY_AVX2|HWY_SSSE3))")
else()
  # Register tiles are arrays of vectors, which SVE's vectors of unknown size cannot form.
  set(targets -DHWY_COMPILE_ONLY_STATIC "-DHWY_DISABLED_TARGETS=(HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128)")
endif()
set_source_files_properties(${simd_sources} TARGET_DIRECTORY impasto PROPERTIES COMPILE_OPTIONS "-O3;${targets}")
# Uniform numbers are the same to the bit with and without fused multiply-adds.
set_property(SOURCE simd/random.cpp TARGET_DIRECTORY impasto APPEND PROPERTY COMPILE_OPTIONS -ffp-contract=off)
