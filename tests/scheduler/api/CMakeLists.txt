quire_test(scheduler_api_test quire_scheduler_grpc quire_scheduler_openai
           quire_health_proto quire_inference_proto)
