package gatewayapi

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"unicode"

	"github.com/gofrs/flock"

	"example.com/pinch/internal/config"
	"example.com/pinch/internal/textfile"
)

// TokenPath is where the token is kept if the config gives none.
func TokenPath(cfg *config.Config) string { return filepath.Join(cfg.StateDir, "gateway.token") }

// Token returns the gateway's token: the config's, else the one at [TokenPath],
// which it makes if need be. Without an error it is never empty.
func Token(ctx context.Context, cfg *config.Config) (token string, err error) {
	switch {
	case cfg.Gateway.Unusable != nil:
		return "", cfg.Gateway.Unusable
	case cfg.Gateway.Token.IsSet():
		token, err = cfg.Gateway.Token.Value(ctx)
	default:
		token, err = storedToken(TokenPath(cfg))
	}
	if err != nil {
		return "", err
	}
	token = strings.TrimSpace(token)
	if token == "" || strings.ContainsFunc(token, unicode.IsControl) {
		return "", &config.Error{Problem: "the gateway's token must be one line of text; correct gateway.auth.token, or delete " + TokenPath(cfg)}
	}
	return token, nil
}

func storedToken(path string) (string, error) {
	if token, err := readToken(path); token != "" || err != nil {
		return token, err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return "", err
	}
	// A script may start the gateway and ask for its token at the same moment.
	lock := flock.New(path + ".lock")
	if err := lock.Lock(); err != nil {
		return "", err
	}
	defer lock.Close()
	if token, err := readToken(path); token != "" || err != nil {
		return token, err
	}
	token := "pinch-" + strings.ToLower(rand.Text())
	if err := textfile.Replace(path, []byte(token+"\n")); err != nil {
		return "", fmt.Errorf("cannot keep the gateway's token: %w", err)
	}
	return token, nil
}

func readToken(path string) (string, error) {
	text, err := textfile.Read(path, 4096)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return strings.TrimSpace(text), err
}
