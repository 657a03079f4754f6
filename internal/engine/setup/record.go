package setup

import (
	"encoding/json"
	"fmt"
	"slices"
)

const recordFormat = 1

// record is what uninstall needs to know of an install.
type record struct {
	// Format is zero where there has been no install.
	Format int `json:"format"`
	// Files are gpu-hook's own, as paths or patterns. Engines may share some.
	Files []string `json:"files"`
	// Runtime and Force are the options, which a later install keeps.
	Runtime string `json:"runtime,omitempty"`
	Force   bool   `json:"force,omitempty"`
	// CreatedConfig means that the engine had no configuration file before.
	CreatedConfig bool `json:"createdConfig,omitempty"`
	// PreviousDefault is the default runtime that --default replaced.
	PreviousDefault string `json:"previousDefault,omitempty"`
}

func recordPath(engine string) string { return "/etc/gpu-hook/engines/" + engine + ".json" }

func (c *Changes) readRecord(engine string) (r record, err error) {
	text, err := c.read(recordPath(engine))
	if text == nil {
		return r, err
	}
	if err = json.Unmarshal(text, &r); err == nil && r.Format != recordFormat {
		err = fmt.Errorf("it is not in format %d", recordFormat)
	}
	if err != nil {
		return r, fmt.Errorf("read %q: %w; remove it, then run `gpu-hook install %s` again", c.resolve(recordPath(engine)), err, engine)
	}
	return r, nil
}

// writeRecord comes after the removals and before the other changes, so that
// the record covers every file of ours whenever the command is killed.
func (in *installer) writeRecord(engine string) {
	text, _ := json.MarshalIndent(in.record, "", "  ") // plain data
	isRemoval := func(c Change) bool { return c.Content == nil && c.Link == "" }
	others := slices.DeleteFunc(slices.Clone(in.List), isRemoval)
	in.List = slices.DeleteFunc(in.List, func(c Change) bool { return !isRemoval(c) })
	in.write(recordPath(engine), append(text, '\n'))
	in.List = append(in.List, others...)
}
