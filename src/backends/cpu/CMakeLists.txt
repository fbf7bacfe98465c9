find_package(hwy REQUIRED)

# Each of these files is compiled once for every instruction set; see simd/microkernels.h.
set(simd_sources amx.cpp dot_product.cpp gemm.cpp grid_sample.cpp interpreter.cpp microkernels.cpp
                 movement.cpp random.cpp raw_copy.cpp reductions.cpp sliding_window.cpp softmax.cpp
                 winograd.cpp)
list(TRANSFORM simd_sources PREPEND simd/)
set(convolution_sources amx.cpp convolution.cpp depthwise.cpp direct.cpp dot_product.cpp epilogue.cpp
                        input_loader.cpp planar.cpp taps.cpp tiled_kernel.cpp tiling.cpp weights.cpp
                        winograd.cpp winograd_plan.cpp)
list(TRANSFORM convolution_sources PREPEND convolution/)

target_sources(impasto PRIVATE ${simd_sources} ${convolution_sources} attention.cpp blocks.cpp box.cpp
                               channel_attention.cpp conv_backward_weights.cpp cpu_backend.cpp
                               elementwise.cpp evaluator.cpp grid_sample.cpp indexing.cpp matmul.cpp
                               norm_statistics.cpp pad.cpp panel_gemm.cpp random.cpp reduce.cpp separable.cpp
                               softmax_layer_norm.cpp token_matrix.cpp transpose.cpp)
target_link_libraries(impasto PRIVATE hwy::hwy)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(targets -mssse3 "-DHWY_DISABLED_TARGETS=(~(HWY_AVX3|HWY_AVX2|HWY_SSSE3))")
else()
  # Register tiles are arrays of vectors, which SVE's sizeless vector types cannot form.
  set(targets -DHWY_COMPILE_ONLY_STATIC "-DHWY_DISABLED_TARGETS=(HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128)")
endif()
set_source_files_properties(${simd_sources} TARGET_DIRECTORY impasto PROPERTIES COMPILE_OPTIONS "${AS_GCC}-O3;${targets}")
# Without contraction, uniform random numbers are bit-identical on processors with and without FMA.
set_property(SOURCE simd/random.cpp TARGET_DIRECTORY impasto APPEND PROPERTY COMPILE_OPTIONS ${AS_GCC}-ffp-contract=off)
