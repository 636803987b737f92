package transform

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/walrelay/walrelay/pkg/relay/rules"
)

// maskFunc appends the masked form of text.
type maskFunc func(dst, text []byte) []byte

// CheckMask returns an error unless the mask exists, and has the HMAC key that it may need.
func CheckMask(mask rules.Mask, hmacKey string) error {
	switch mask {
	case rules.Redact, rules.Null, rules.SHA256, rules.Last4:
		return nil
	case rules.HMAC256:
		if hmacKey == "" {
			return errors.New("the mask hmac256 needs a key: set `Config.MaskKey`")
		}
		return nil
	default:
		return fmt.Errorf("%q is not a mask: use redact, null, sha256, hmac256 or last4", mask)
	}
}

// newMask returns the function that applies a mask. It returns nil for rules.Null, which leaves no text.
func newMask(mask rules.Mask, hmacKey string) maskFunc {
	switch mask {
	case rules.Redact:
		return func(dst, _ []byte) []byte { return append(dst, "[REDACTED]"...) }
	case rules.Last4:
		return appendLast4
	case rules.SHA256:
		return func(dst, text []byte) []byte {
			sum := sha256.Sum256(text)
			return hex.AppendEncode(dst, sum[:])
		}
	case rules.HMAC256:
		mac := hmac.New(sha256.New, []byte(hmacKey))
		sum := make([]byte, 0, sha256.Size)
		return func(dst, text []byte) []byte {
			mac.Reset()
			mac.Write(text)
			return hex.AppendEncode(dst, mac.Sum(sum))
		}
	default:
		return nil
	}
}

// appendLast4 hides all but the last four characters. A text of four or fewer is hidden whole.
func appendLast4(dst, text []byte) []byte {
	hidden := len(text)
	for range 4 {
		_, size := utf8.DecodeLastRune(text[:hidden])
		hidden -= size
	}
	if hidden == 0 {
		return append(dst, "****"...)
	}
	const stars = "********************************"
	for left := utf8.RuneCount(text[:hidden]); left > 0; left -= len(stars) {
		dst = append(dst, stars[:min(left, len(stars))]...)
	}
	return append(dst, text[hidden:]...)
}
