variable "image" {
  description = "The image, built for arm64."
  type        = string
}

variable "dlq_handler_zip" {
  description = "The path of dlq-handler's arm64 zip, from scripts/release."
  type        = string
}

variable "vpc_id" {
  description = "The VPC of the database and the sinks."
  type        = string
}

variable "subnet_ids" {
  description = "Private subnets with a way to AWS's APIs."
  type        = list(string)
}

variable "security_group_id" {
  description = "The security group of the database and the sinks."
  type        = string
}

variable "secret_name" {
  description = "The secret that holds the settings."
  type        = string
}

variable "state_redis_node_type" {
  description = "An ElastiCache node type for the state Redis, or null for none."
  type        = string
  default     = "cache.t4g.micro"
}
