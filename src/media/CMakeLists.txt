find_package(JPEG REQUIRED)
find_package(PNG REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(EXIF REQUIRED IMPORTED_TARGET libexif)

# A library of its own, so that the engine links no codec.
add_library(impasto_media STATIC codec.cpp jpeg.cpp orientation.cpp picture.cpp png.cpp)
target_include_directories(impasto_media PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(impasto_media PUBLIC impasto PRIVATE fmt::fmt JPEG::JPEG PNG::PNG PkgConfig::EXIF)
