package httpapi

import "net/http"

func (a api) addReplayRoutes(*http.ServeMux) {}
