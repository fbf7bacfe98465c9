// impasto._native: the engine on dense DLPack arrays. The package around it does what is easier in Python.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "impasto/options.h"

namespace impasto::bindings {

namespace nb = nanobind;

using Array = nb::ndarray<nb::ro, nb::c_contig>;
/// Options by name. An assignment is a key with an array in host memory.
using Keywords = std::vector<
    std::tuple<std::string, std::variant<std::vector<double>, std::string, std::tuple<std::string, Array>>>>;
/// A name, NumPy's name for the type, and a shape.
using Description = std::tuple<std::string, std::string_view, Shape>;
using WithoutGil = nb::call_guard<nb::gil_scoped_release>;

// These share the array's memory, and do not keep it alive. One on another GPU than `device` is refused.
AnyTensor tensor_of(const Array& array, const Device& device);
Texture texture_of(const Array& array, const Device& device);

Tensor host_tensor_of(const Array& array);

nb::ndarray<nb::numpy> array_of(const Tensor& tensor);
std::vector<Description> describe(const std::vector<TensorInfo>& tensors);
Options parse_options(const Keywords& keywords);

void bind_training(nb::module_& module);

}  // namespace impasto::bindings
