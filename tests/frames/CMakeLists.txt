impasto_add_test(frames_test frame_session_test.cpp)
target_compile_definitions(frames_test PRIVATE UPSCALER="${PROJECT_SOURCE_DIR}/models/upscale2x.onnx")
