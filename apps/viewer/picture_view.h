// The pictures, which fill the current Dear ImGui window.
#pragma once

#include "pad.h"
#include "window.h"

namespace impasto::viewer {

/// The frame left of the divider, and the result right of it. Dragging moves the divider, which is from 0
/// to 1.
void show_divided(const Image& frame, const Image& result, float& divider);

/// The canvas beside the result. Says whether the user has changed the pad.
bool show_pad(Pad& pad, const Image& canvas, const Image& result);

}  // namespace impasto::viewer
