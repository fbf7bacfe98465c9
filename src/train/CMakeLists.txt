find_package(nlohmann_json REQUIRED)
find_package(ZLIB REQUIRED)

add_library(impasto_train STATIC
  checkpoint.cpp
  learner.cpp
  ledger.cpp
  loader.cpp
  model_bytes.cpp
  network.cpp
  objective.cpp
  trainer.cpp
  training.cpp
  data/album.cpp
  data/idx.cpp
  data/pictures.cpp
  gradients/elements.cpp
  gradients/gradients.cpp
  gradients/sums.cpp
  gradients/tape.cpp
  gradients/windows.cpp
  recipes/classify.cpp
  recipes/exams.cpp
  recipes/labelled.cpp
  recipes/pairs.cpp
  recipes/pix2pix.cpp
  recipes/preparation.cpp
  recipes/recipe.cpp
  recipes/upscale.cpp
  report/canvas.cpp
  report/curve.cpp)
target_include_directories(impasto_train PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(impasto_train PUBLIC impasto_media
                      PRIVATE fmt::fmt nlohmann_json::nlohmann_json Threads::Threads ZLIB::ZLIB)
# The optimiser's loop is vectorised only if a square root cannot set errno.
set_source_files_properties(ledger.cpp PROPERTIES COMPILE_OPTIONS "-O3;-fno-math-errno")

if(IMPASTO_HAS_CUDA)
  target_sources(impasto_train PRIVATE loops.cu)
  target_compile_options(impasto_train PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:${IMPASTO_CUDA_FLAGS}>")
  target_link_libraries(impasto_train PRIVATE CUDA::cudart_static)
endif()
