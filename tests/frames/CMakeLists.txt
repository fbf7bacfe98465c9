impasto_add_test(frames_test converter_test.cpp frame_session_test.cpp live_frames_test.cpp stages_test.cpp)
target_compile_definitions(frames_test PRIVATE UPSCALER="${PROJECT_SOURCE_DIR}/models/upscale2x.onnx")
if(TARGET CUDA::cudart_static)
  target_sources(frames_test PRIVATE gpu_textures_test.cpp)
  target_link_libraries(frames_test PRIVATE CUDA::cudart_static)
endif()
impasto_repeat_on_vulkan(frames_test "Conversion.*:FrameSession.*:LiveFrames.*")

find_package(OpenGL COMPONENTS EGL OpenGL)
if(TARGET OpenGL::EGL)
  impasto_add_test(opengl_test gl_pixel_buffer_test.cpp)
  target_link_libraries(opengl_test PRIVATE OpenGL::EGL OpenGL::OpenGL)
  # lavapipe shares memory only with the OpenGL of its own build, which scripts/test installs beside it.
  set_tests_properties(opengl_test PROPERTIES ENVIRONMENT_MODIFICATION
                       LD_LIBRARY_PATH=path_list_prepend:${PROJECT_SOURCE_DIR}/build/mesa-lavapipe/lib)
endif()
