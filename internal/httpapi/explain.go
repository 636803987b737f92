package httpapi

import "net/http"

func (a api) addExplainRoutes(*http.ServeMux) {}
