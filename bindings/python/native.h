// The extension module impasto._native, which runs the engine on contiguous DLPack arrays. The Python package
// around it does whatever is easier in Python.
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
/// Options as keyword arguments. A value is numbers, text, a model, or an assignment: a key with an array in
/// host memory.
using Keywords = std::vector<std::tuple<
    std::string, std::variant<std::vector<double>, std::string, Model, std::tuple<std::string, Array>>>>;
/// A tensor's name, NumPy dtype name and shape.
using TensorDescription = std::tuple<std::string, std::string_view, Shape>;
using WithoutGil = nb::call_guard<nb::gil_scoped_release>;

// These functions return views of the array's memory, and do not keep it alive. They throw if the array is on
// a GPU other than `device`.
AnyTensor tensor_of(const Array& array, const Device& device);
Texture texture_of(const Array& array, const Device& device);

Tensor host_tensor_of(const Array& array);

nb::ndarray<nb::numpy> array_of(const Tensor& tensor);
std::vector<TensorDescription> describe(const std::vector<TensorInfo>& tensors);
Options parse_options(const Keywords& keywords);

void bind_training(nb::module_& module);

}  // namespace impasto::bindings
