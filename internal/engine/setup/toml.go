package setup

import (
	"errors"
	"fmt"

	"github.com/pelletier/go-toml/v2"
)

// readTOML gives no text and no settings for a file that is absent.
func (c *Changes) readTOML(file string) (text []byte, config map[string]any, err error) {
	if text, err = c.read(file); err != nil {
		return nil, nil, err
	}
	if err := toml.Unmarshal(text, &config); err != nil {
		if detail, ok := errors.AsType[*toml.DecodeError](err); ok {
			line, _ := detail.Position()
			err = fmt.Errorf("%w, on line %d", err, line)
		}
		return nil, nil, c.doesNotParse(file, err)
	}
	return text, config, nil
}

func (c *Changes) doesNotParse(file string, err error) error {
	return fmt.Errorf("%q does not parse, so nothing was changed: %w; correct it, then run this again", c.resolve(file), err)
}

// lookUp returns nil for a key that is absent.
func lookUp(value any, key ...string) any {
	for _, part := range key {
		table, _ := value.(map[string]any)
		value = table[part]
	}
	return value
}
