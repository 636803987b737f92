package settings

import (
	"errors"

	"github.com/docker/go-units"
)

// Size is a number of bytes. It is written as PostgreSQL's settings are, in which 1GB is 1024MB.
type Size uint64

// EnvDecode implements envconfig.Decoder.
func (s *Size) EnvDecode(text string) error {
	bytes, err := units.RAMInBytes(text)
	if err != nil {
		return err
	}
	if bytes != 0 && bytes < units.MiB { // Its unit has been left out.
		return errors.New("too small")
	}
	*s = Size(bytes)
	return nil
}
