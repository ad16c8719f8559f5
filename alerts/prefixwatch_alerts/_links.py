"""Where a page's links lead. The dashboards are generated with these uids."""

OVERVIEW_UID = "prefixwatch-overview"
ROUTE_UID = "prefixwatch-route"  # takes var-job and var-route
TENANTS_UID = "prefixwatch-tenants"  # takes var-job, var-route and var-tenant
REVIEW_UID = "prefixwatch-review"
