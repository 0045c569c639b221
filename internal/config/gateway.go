package config

import (
	"cmp"
	"net/netip"
	"slices"
	"strconv"
	"time"
)

func (l *loader) gateway(f gatewayFile) Gateway {
	gateway := Gateway{
		Host:             l.bindHost(&f),
		Port:             l.port(&f),
		NoAuth:           f.Auth.Mode == "none",
		Token:            l.gatewayToken(&f),
		AllowedHosts:     f.AllowedHosts,
		AllowedOrigins:   slices.Concat(f.AllowedOrigins, f.ControlUI.AllowedOrigins),
		Disabled:         map[string]bool{},
		MaxLiveProcesses: cmp.Or(f.Live.MaxProcesses, 16),
		MaxLiveMemory:    int64(cmp.Or(f.Live.MaxMemoryMB, 512)) * 1e6,
		LiveIdle:         duration(cmp.Or(f.Live.IdleMinutes, 10), time.Minute),
		Spares:           valueOr(f.Live.Spares, 2),
	}
	endpoints := f.HTTP.Endpoints
	for name, endpoint := range map[string]toggle{
		"chatCompletions": endpoints.ChatCompletions, "responses": endpoints.Responses, "messages": endpoints.Messages,
	} {
		if endpoint.off() {
			gateway.Disabled[name] = true
		}
	}
	if address, _ := netip.ParseAddr(gateway.Host); valueOr(f.TLS.Enabled, false) && !address.IsLoopback() {
		f.disable(f.find("tls").errorf("pinch does not serve TLS; bind it to loopback, behind a proxy that does"))
	}
	gateway.Unusable = f.unusable
	return gateway
}

func (l *loader) bindHost(f *gatewayFile) string {
	const loopback = "127.0.0.1"
	host, key := f.Bind, "bind"
	switch host {
	case "", "loopback", "localhost", "auto":
		return loopback
	case "lan":
		return "0.0.0.0"
	case "tailnet":
		f.disable(f.find(key).errorf("pinch does not look up a tailnet address; write the address here"))
		return loopback
	case "custom":
		host, key = f.CustomBindHost, "customBindHost"
	}
	if _, err := netip.ParseAddr(host); err != nil && f.unusable == nil {
		if key == "bind" {
			l.fail(f.find(key).errorf("must be loopback, lan, auto, custom or an IP address"))
		}
		l.fail(f.find(key).errorf("must be an IP address when bind is custom"))
	}
	return host
}

func (l *loader) port(f *gatewayFile) int {
	text := l.Env["PINCH_GATEWAY_PORT"]
	if text == "" {
		return valueOr(f.Port, 7462)
	}
	port, err := strconv.ParseUint(text, 10, 16)
	if err != nil {
		f.disable(&Error{Problem: "PINCH_GATEWAY_PORT must be a number from 0 to 65535"})
	}
	return int(port)
}

func (l *loader) gatewayToken(f *gatewayFile) Secret {
	token, password := l.secret(&f.part, f.Auth.Token), l.secret(&f.part, f.Auth.Password)
	if password.IsSet() && (f.Auth.Mode == "password" || !token.IsSet()) {
		token = password
	}
	for _, name := range []string{"PINCH_GATEWAY_TOKEN", "OPENCLAW_GATEWAY_TOKEN", "OPENCLAW_GATEWAY_PASSWORD"} {
		if value := l.Env[name]; value != "" {
			l.SecretVariables = append(l.SecretVariables, name)
			if !token.IsSet() {
				token = Literal(value)
			}
		}
	}
	return token
}
