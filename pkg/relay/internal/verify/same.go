package verify

// Same reports whether verification would take two documents for the same.
func Same(a, b []byte, joined bool) bool {
	if joined {
		a = withoutNullFields(a)
		b = withoutNullFields(b)
	}
	return outlineOf(a).matches(outlineOf(b))
}
