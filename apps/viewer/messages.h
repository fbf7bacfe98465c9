// The addresses of the viewer's controls, which docs/viewer.md lists.
#pragma once

#include "osc.h"
#include "scene_player.h"
#include "viewer.h"

namespace impasto::viewer {

/// Sets a control. Throws if the address or the numbers are unsuitable, and then changes nothing.
void apply_message(const Message& message, Settings& settings, SceneControls& scene);

/// Returns the messages that would restore all controls.
std::vector<Message> current_messages(const Settings& settings, const SceneControls& scene);

}  // namespace impasto::viewer
