package cuda

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/gpu-hook/gpu-hook/internal/version"
)

// NoteOwner marks the ELF note in which libcuda lists the drivers that it runs on.
const NoteOwner = "NVIDIA Corporation"

// Compat is a forward compatibility library.
type Compat struct {
	Version string
	CUDA    Range
	// branches is nil if the library has no note.
	branches []int
}

// ParseCompat takes a library's version and its note, which old ones lack.
func ParseCompat(libraryVersion string, note []byte) (Compat, error) {
	c := Compat{Version: libraryVersion, CUDA: SupportedBy(libraryVersion)}
	if note == nil {
		return c, nil
	}
	var fields struct {
		CUDA     string `json:"CUDA version"`
		Branches []int  `json:"driver"`
	}
	if err := json.Unmarshal(bytes.TrimRight(note, "\x00"), &fields); err != nil {
		return c, fmt.Errorf("its compatibility note is damaged: %w", err)
	}
	if version.Valid(fields.CUDA) {
		c.CUDA = Exactly(fields.CUDA)
	}
	c.branches = fields.Branches
	return c, nil
}

// Objection says why the library must not replace the host's, or returns "".
// The wrong driver would give error 803, and the wrong GPU error 804.
func (c Compat) Objection(driver string, gpus []GPU) string {
	branch := Branch(driver)
	switch {
	case version.Compare(c.Version, driver) <= 0:
		return fmt.Sprintf("version %s is not newer than the host's %s", c.Version, driver)
	case c.branches != nil && !slices.Contains(c.branches, branch):
		return fmt.Sprintf("it runs on driver branches %v, and the host's is %d", c.branches, branch)
	case c.branches == nil && Branch(c.Version) == branch:
		return fmt.Sprintf("it is of the host's own branch %d, and has no note that allows that", branch)
	}
	for _, gpu := range gpus {
		f := gpu.family()
		// With a GPU that has no name, only try when the host's could not serve either.
		worthTrying := f.brands == nil && Branch(c.CUDA.Least) > Branch(SupportedBy(driver).Least)
		if !f.forward && !worthTrying {
			return "forward compatibility does not cover the " + gpu.Model
		}
		if last := gpu.lastBranch(); last != 0 && Branch(c.Version) > last {
			return fmt.Sprintf("no branch after %d supports the %s", last, gpu.Model)
		}
	}
	return ""
}
