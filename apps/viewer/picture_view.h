// Draws the input and the result, which fill the current Dear ImGui window.
#pragma once

#include <imgui.h>

#include "image.h"
#include "sketch_pad.h"

namespace impasto::viewer {

/// Draws the frame to the left of a draggable divider, and the result to its right. `divider` is its
/// position, from 0 to 1.
void show_split_view(const Image& frame, const Image& result, float& divider);

/// Draws the result alone over black, in a box of Dear ImGui's coordinates that need not be in any window.
void show_clean(const Image& result, ImVec2 corner, ImVec2 size);

/// Draws the sketch pad's canvas beside the result. Returns whether the user changed the canvas.
bool show_pad(SketchPad& pad, const Image& canvas, const Image& result);

}  // namespace impasto::viewer
