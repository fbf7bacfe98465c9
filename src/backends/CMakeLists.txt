target_sources(impasto PRIVATE chain.cpp host_backend.cpp)

add_subdirectory(reference)
add_subdirectory(cpu)
if(IMPASTO_HAS_CUDA)
  add_subdirectory(cuda)
endif()
