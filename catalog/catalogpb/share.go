package catalogpb

import (
	"sync"

	"github.com/busd/busd/api"
)

// So many different settings are remembered, of up to so many bytes each.
const maxShared, maxSharedBytes = 256, 1 << 10

// shared has settings that were seen lately, by their encoding.
var shared = struct {
	sync.Mutex
	settings map[string]*api.Settings
}{settings: map[string]*api.Settings{}}

// ShareSettings has the entity use the copy of its settings that others like it have.
// Decoded, they are most of its memory. They must not be changed afterwards.
func (e *Entity) ShareSettings() {
	encoded, _ := e.Settings.MarshalVT() // generated code that cannot fail
	if len(encoded) == 0 || len(encoded) > maxSharedBytes {
		return
	}
	shared.Lock()
	defer shared.Unlock()
	if same := shared.settings[string(encoded)]; same != nil {
		e.Settings = same
		return
	}
	if len(shared.settings) == maxShared {
		clear(shared.settings)
	}
	shared.settings[string(encoded)] = e.Settings
}
