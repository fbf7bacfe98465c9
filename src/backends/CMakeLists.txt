target_sources(impasto PRIVATE bytecode.cpp host_backend.cpp registry.cpp)

add_subdirectory(reference)
add_subdirectory(cpu)
if(IMPASTO_HAS_CUDA)
  add_subdirectory(cuda)
endif()
