find_package(nlohmann_json REQUIRED)
find_package(ZLIB REQUIRED)

add_library(impasto_train STATIC
  checkpoint.cpp
  data_loader.cpp
  model_bytes.cpp
  muon.cpp
  network.cpp
  objective.cpp
  parameter_store.cpp
  recorded_program.cpp
  trainable_model.cpp
  trainer.cpp
  training.cpp
  data/clips.cpp
  data/degradation.cpp
  data/idx.cpp
  data/image_dataset.cpp
  data/pictures.cpp
  gradients/elementwise.cpp
  gradients/gradients.cpp
  gradients/reductions.cpp
  gradients/spatial.cpp
  gradients/tape.cpp
  recipes/classify.cpp
  recipes/evaluators.cpp
  recipes/feature_network.cpp
  recipes/labelled_dataset.cpp
  recipes/paired_dataset.cpp
  recipes/pix2pix.cpp
  recipes/preprocessing.cpp
  recipes/recipe.cpp
  recipes/style.cpp
  recipes/style_loss.cpp
  recipes/upscale.cpp
  report/canvas.cpp
  report/loss_curve.cpp)
target_include_directories(impasto_train PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(impasto_train PUBLIC impasto_media
                      PRIVATE fmt::fmt $<BUILD_INTERFACE:nlohmann_json::nlohmann_json> Threads::Threads ZLIB::ZLIB)
# The optimiser's loop is vectorised only if a square root cannot set errno.
set_source_files_properties(parameter_store.cpp PROPERTIES COMPILE_OPTIONS "${AS_GCC}-O3;${AS_GCC}-fno-math-errno")

if(IMPASTO_HAS_CUDA)
  target_sources(impasto_train PRIVATE loops.cu)
  target_compile_options(impasto_train PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:${IMPASTO_CUDA_FLAGS}>")
  target_link_libraries(impasto_train PRIVATE impasto_cuda_runtime)
endif()
