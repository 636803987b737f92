package settings

import "github.com/walrelay/walrelay/internal/sinkkind"

// Address returns the setting that says where a kind's sink is, if it has one.
func Address(kind *sinkkind.Kind) (Field, bool) {
	for _, field := range SinkFields(kind, kind.NewConfig()) {
		if field.IsAddress() {
			return field, true
		}
	}
	return Field{}, false
}

// AddressVariable returns the variable that switches on a kind's own sink, or "" if the kind has none.
func AddressVariable(kind *sinkkind.Kind) string {
	address, _ := Address(kind)
	return address.Variable
}
